//! One snapshot, with its deletes applied.

use super::*;

#[test]
fn position_deletes_and_deletion_vectors_take_their_rows_away() {
    for (version, codec) in [(2, "gzip"), (2, "snappy"), (3, "zstd"), (3, "uncompressed")] {
        let properties = json!({"format-version": version, "write.avro.compression-codec": codec,
            "write.manifest.compression-codec": codec});
        let table = json!({"partition_by": ["region"], "properties": properties});
        let Some(lake) = Lake::of_orders(table, json!({})) else { return };
        lake.append(0..10);
        lake.append(10..20);
        lake.java(json!({"delete": [0, 3, 12, 13]}));
        lake.java(json!({"delete": [6, 19], "add": orders([6], "paid")}));
        let kept = orders((0..20).filter(|id| ![0, 3, 6, 12, 13, 19].contains(id)), "new");
        assert_eq!(lake.all(), by_id([kept, orders([6], "paid")].concat()), "format {version}");
        assert_eq!(lake.query("select count(*) as n from 'lake'"), [json!({"n": 15})]);
        assert_eq!(lake.files("data", ".puffin").len(), if version == 3 { 2 } else { 0 });
    }
}

#[test]
fn an_equality_delete_takes_only_older_rows_and_its_nulls_match_nulls() {
    for partition_by in [json!([]), json!(["region"])] {
        let Some(lake) = Lake::of_orders(json!({"partition_by": partition_by}), json!({})) else { return };
        lake.append(0..6);
        let keys = json!([{"id": 0, "region": "eu"}, {"id": 1, "region": "eu"}, {"id": 2, "region": null}]);
        lake.java(json!({"delete_equal": keys, "add": orders([0], "paid")}));
        lake.append(2..3);
        assert_eq!(lake.all(), [orders([0], "paid"), orders(1..6, "new")].concat());
        // The columns that it deletes by need not be read, or even be in the table any more.
        lake.java(json!({"delete_equal": [{"region": "eu", "status": "new"}]}));
        lake.java(json!({"alter": [["drop", "status"], ["widen", "id", "long"]]}));
        assert_eq!(ids(&lake.query("select id from 'lake'")), [0, 1, 2, 4, 5]);
    }
}

#[test]
fn an_equality_delete_may_name_a_nested_field() {
    let Some(lake) = Lake::of_orders(json!({"create": {"id": "int", "to": {"city": "string"}}}), json!({})) else {
        return;
    };
    let city = |id: i64, city: &str| json!({"id": id, "to": {"city": city}});
    lake.java(json!({"append": [city(1, "Oslo"), city(2, "Rome"), {"id": 3}]}));
    lake.java(json!({"delete_equal": [{"to": {"city": "Oslo"}}]}));
    assert_eq!(ids(&lake.all()), [2, 3]);
}

#[test]
fn a_large_file_is_read_in_pieces_with_deletes_in_every_row_group() {
    let properties = json!({"write.parquet.row-group-size-bytes": 2_500_000, "write.parquet.page-size-bytes": 50_000,
        "write.parquet.compression-codec": "uncompressed"});
    let Some(lake) = Lake::of_orders(json!({"properties": properties}), json!({})) else { return };
    let order = |id: i64| json!({"id": id, "region": format!("{id:0100}"), "status": format!("{:0100}", id * 7)});
    lake.java(json!({"append": Vec::from_iter((0..40_000).map(order))}));
    let is_deleted = |id: &i64| id % 7 == 0 || (9_000..27_000).contains(id);
    lake.java(json!({"delete": Vec::from_iter((0..40_000).filter(is_deleted)), "delete_equal": [{"id": 39_999}]}));
    assert!(lake.all() == Vec::from_iter((0..39_999).filter(|id| !is_deleted(id)).map(order)));
}

#[test]
fn data_files_in_avro_are_refused() {
    let Some(lake) = Lake::of_orders(json!({"properties": {"write.format.default": "avro"}}), json!({})) else {
        return;
    };
    lake.append(0..3);
    lake.fails(&["is in the format AVRO", "only Parquet"]);
}
