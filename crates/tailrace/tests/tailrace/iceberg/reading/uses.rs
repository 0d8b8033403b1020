//! The lookup table, `tailrace sql`, and mistakes in the options.

use tailrace_servers::s3::Place;

use super::*;

#[test]
fn a_lookup_table_has_the_current_rows_and_is_refreshed() {
    let lake = Lake::new(json!({}));
    lake.write(&orders(0..3, "new"), json!({"key": "id"}));
    lake.write(&orders([1], "paid"), json!({"key": "id"}));
    let query = "select c.n as id, o.status from clock c join orders o on o.id = c.n % 2 + 1";
    let pipeline = json!({
        "checkpoint": {"interval": "50ms"},
        "sources": {"clock": {"type": "generate", "max_rate": 50}},
        "tables": {"orders": {"type": "iceberg", "path": "lake", "refresh": "50ms"}},
        "processors": {"q": {"type": "sql", "query": query}},
        "sinks": {"out": {"type": "file", "input": "q", "path": "out.jsonl"}},
    });
    lake.0.write("p.yaml", pipeline.to_string());
    let mut run = Running::start(&lake.0, "run p.yaml");
    run.until("two rows have come", || lake.output().len() >= 2);
    assert_eq!(lake.output()[..2], [json!({"id": 0, "status": "paid"}), json!({"id": 1, "status": "new"})]);
    lake.write(&orders([2], "sent"), json!({"key": "id"}));
    run.until("the update shows", || lake.output().iter().any(|row| row["status"] == "sent"));
    run.stop();
}

#[test]
fn sql_reads_a_table_by_its_folder_or_by_a_metadata_file_and_joins_it() {
    let lake = Lake::new(json!({}));
    lake.write(&orders(0..3, "new"), json!({"key": "id"}));
    let first = lake.0.read("lake/metadata/version-hint.text");
    lake.write(&orders([1], "paid"), json!({"key": "id"}));
    assert_eq!(lake.query("select * from 'lake/' where lake.id = 1"), orders([1], "paid"));
    assert_eq!(
        lake.query(&format!("select * from 'lake/metadata/v{}.metadata.json'", first.trim())),
        orders(0..3, "new")
    );
    lake.0.write("wanted.csv", "id\n1\n");
    assert_eq!(lake.query("select o.* from 'wanted.csv' w join 'lake' o on o.id = w.id"), orders([1], "paid"));
    let output = lake.0.command("sql --format iceberg").arg("select * from 'nothing'").output().unwrap();
    assert_has(str::from_utf8(&output.stderr).unwrap(), &["there is no Iceberg table `nothing`"]);
}

#[test]
fn sql_tells_a_table_in_a_bucket_from_other_files() {
    let Some(place) = Place::shared() else { return };
    let lake = Lake::new(json!({}));
    let sink = json!({"path": place.url("lake"), "s3": place.options(), "key": "id"});
    lake.write(&orders(0..3, "new"), sink.clone());
    lake.write(&orders([1], "paid"), sink);
    place.put("plain/a.jsonl", "{\"id\": 1, \"status\": \"plain\"}\n");
    for (name, status) in [("lake", "paid"), ("plain/*.jsonl", "plain"), ("plain/a.jsonl", "plain")] {
        let query = format!("select status from '{}' where id = 1", place.url(name));
        let output = place.admit(&mut lake.0.command("sql")).arg(query).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(rows(&stdout), [json!({"status": status})], "{stderr}");
    }
}

#[test]
fn options_that_do_not_go_together_are_refused() {
    let mistakes = [
        (json!({"poll_interval": "1s"}), "add `follow: true`"),
        (json!({"follow": true, "poll_interval": "0s"}), "more than 0"),
        (json!({"key": "id"}), "add `mode: cdc`"),
        (json!({"mode": "cdc", "start": "latest"}), "remove `start`"),
        (json!({"mode": "cdc", "skip_deletes": true}), "append-only"),
        (json!({"mode": "cdc", "key": "idd"}), "no column `idd`"),
        (json!({"folow": true}), "`follow`"),
    ];
    let lake = Lake::new(json!({}));
    lake.write(&orders(0..3, "new"), json!({}));
    for (source, words) in mistakes {
        lake.read_with(source);
        assert_has(&lake.0.exits(2, "check p.yaml").stderr, &[words]);
    }
}

#[test]
fn a_lookup_table_follows_new_snapshots_with_no_option() {
    let lake = Lake::new(json!({}));
    let add = |id: i64, name: &str| lake.write(&[json!({"id": id, "status": name})], json!({"key": "id"}));
    add(1, "Ada");
    let project = crate::operating::lookups::shop(json!({"type": "iceberg", "path": lake.0.path("lake")}));
    project.write("p.yaml", project.read("p.yaml").replace("select name", "select status as name"));
    crate::operating::lookups::Shop::open(&project).finds_new_customers_at_once(add);
}
