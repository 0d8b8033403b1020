//! Rows that do not fit their message.

use super::*;

fn writing(message: &str, columns: Value, rows: &[Value]) -> Project {
    let project = project(json!({"type": "file", "path": "in.jsonl", "schema": columns}), file("out.pb", message));
    project.write("in.jsonl", String::from_iter(rows.iter().map(|row| format!("{row}\n"))));
    project
}

/// Checks that the `bad` rows fail for their reasons, and that the `good` one after them is written as `bytes`.
#[track_caller]
fn assert_writes(message: &str, columns: Value, bad: &[(Value, &str)], good: Value, bytes: &[u8]) {
    let project = writing(message, columns, &Vec::from_iter(bad.iter().map(|(row, _)| row.clone()).chain([good])));
    run(&project);
    assert_eq!(std::fs::read(project.path("out.pb")).unwrap(), sized(bytes));
    assert_dead(&project, &Vec::from_iter(bad.iter().map(|(_, reason)| *reason)));
}

#[test]
fn a_row_that_does_not_fit_is_one_dead_letter() {
    let columns = json!({"status": "text", "sizes": "bigint[]", "card": "text", "voucher": "int", "address": "json"});
    let bad = [
        (json!({"status": "LOST"}), "`LOST` is not a value of the enum `Status`"),
        (json!({"sizes": [1_i64 << 31]}), "2147483648 does not fit int"),
        (json!({"sizes": [1, null]}), "`sizes`: a repeated field or a map cannot hold a null"),
        (json!({"card": "c", "voucher": 1}), "`card` and `voucher` both have a value"),
        (json!({"address": {"town": "x"}}), "town"),
    ];
    assert_writes("Order", columns, &bad, json!({"status": "NEW", "sizes": [1, 2]}), b"\x22\x02\x02\x04");

    let bad = [(json!({"u32": -1}), "-1 does not fit uint32"), (json!({"u64": -1}), "-1 does not fit uint64")];
    let columns = json!({"u32": "int", "u64": "bigint", "s": "decimal(3,2)"});
    assert_writes("Scalars", columns, &bad, json!({"u64": 1, "s": 1.5}), b"\x50\x01\x72\x041.50");

    let bad = [(json!({"level": 1}), "`id` is `not null`"), (json!({"id": 1, "level": 3}), "`3` is not a value")];
    assert_writes("Legacy", json!({"id": "int", "level": "int"}), &bad, json!({"id": 0}), b"\x08\x00");

    let deep = (0..60).fold(json!(1), |inner, _| json!({"a": inner}));
    let bad = [(json!({"extra": deep}), "nest over 100 deep"), (json!({"extra": [1]}), "`extra`")];
    assert_writes("Known", json!({"extra": "json"}), &bad, json!({"extra": {}}), b"\x2a\x00");
}

#[test]
fn a_column_that_can_never_fit_is_refused_by_check() {
    for (message, columns, words) in [
        ("Order", json!({"stauts": "text"}), "the message `Order` has no field for the column `stauts`"),
        ("Order", json!({"id": "text"}), "`id` is text, and the message `Order` has bigint"),
        ("Order", json!({"address": "int"}), "{city: text, country: text}"),
        ("Legacy", json!({"name": "text"}), "requires `id`"),
    ] {
        assert_has(&writing(message, columns, &[]).exits(2, "check p.yaml").stderr, &[words]);
    }
}
