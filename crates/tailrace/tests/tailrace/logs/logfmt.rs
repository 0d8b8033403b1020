//! logfmt, read and written.

use super::*;

#[test]
fn columns_are_inferred_and_follow_new_keys_and_fractions() {
    let project = of_log(json!({"format": "logfmt"}), "at=2024-03-04T09:30:00Z ms=12 id=007 ok=true\nms= id=1\n");
    let first = json!({"at": "2024-03-04T09:30:00Z", "ms": 12, "id": "007", "ok": true});
    assert_eq!(run(&project), [first, json!({"at": null, "ms": null, "id": "1", "ok": null})]);
    append(&project, "app.log", "ms=1.250 user=\"Ada L\"\npanic: out of memory\n");
    assert_eq!(run(&project)[2..], [json!({"at": null, "ms": 1.25, "id": null, "ok": null, "user": "Ada L"})]);
    assert_eq!(dead(&project, "payload"), ["panic: out of memory"]);
}

#[test]
fn what_is_written_is_read_back() {
    let rows = [
        json!({"n": 1, "msg": "said \"hi\"\n\tC:\\ é=", "doc": {"a": [1]}}),
        json!({"n": null, "msg": "null", "doc": null}),
        json!({"n": -2, "msg": "", "doc": null}),
        json!({"n": null, "msg": null, "doc": null}),
    ];
    let schema = json!({"n": "int", "msg": "text", "doc": "json"});
    let lines = String::from_iter(rows.iter().map(|row| format!("{row}\n")));
    let sink = json!({"type": "file", "path": "out.log", "format": "logfmt"});
    let writing = crate::net::sending_lines(schema.clone(), &lines, sink);
    writing.exits(0, "run p.yaml");
    let first = r#"n=1 msg="said \"hi\"\n\tC:\\ é=" doc="{\"a\":[1]}""#;
    assert_eq!(writing.read("out.log"), format!("{first}\nmsg=\"null\"\nn=-2 msg=\nn=null\n"));
    assert_eq!(run(&of_log(json!({"format": "logfmt", "schema": schema}), writing.read("out.log"))), rows);
}
