use super::*;
use crate::running::pipeline;

fn of_file(schema: Value) -> Project {
    pipeline(json!({"type": "file", "path": "in.jsonl", "schema": schema}), json!({"type": "iceberg", "path": "lake"}))
}

#[test]
fn new_fields_join_the_table_at_any_depth_and_a_fraction_that_cannot_is_a_dead_letter() {
    let project = of_file(Value::Null);
    append(&project, "in.jsonl", [json!({"id": 1, "place": {"city": "Oslo"}, "items": [{"sku": "a"}]})]);
    project.exits(0, "run p.yaml");
    let second =
        json!({"id": 2, "place": {"city": "Rome", "zip": "x1"}, "items": [{"sku": "b", "n": 2}], "coupon": "c"});
    append(&project, "in.jsonl", [second.clone(), json!({"id": 2.5}), json!({"id": 3})]);
    project.exits(0, "run p.yaml");
    let first =
        json!({"id": 1, "place": {"city": "Oslo", "zip": null}, "items": [{"sku": "a", "n": null}], "coupon": null});
    let third = json!({"id": 3, "place": null, "items": null, "coupon": null});
    assert_eq!(query(&project, "select * from 'lake' order by id"), [first, second, third]);
    let letters = dead_letters(&project);
    assert_eq!(letters.len(), 1);
    assert_has(letters[0]["error"].as_str().unwrap(), &["`id`", "2.5"]);
}

#[test]
fn a_table_of_another_engine_keeps_its_names_and_types() {
    let project = of_file(json!({"id": "bigint"}));
    project.write("in.jsonl", "");
    project.exits(0, "run p.yaml");
    let fields = [
        ("ID", "int", true),
        ("token", "uuid", false),
        ("at", "time", false),
        ("code", "fixed[2]", false),
        ("spare", "date", false),
    ];
    let fields = fields
        .iter()
        .zip(1..)
        .map(|((name, kind, required), id)| json!({"id": id, "name": name, "type": kind, "required": required}));
    let fields = Value::from_iter(fields);
    edit_metadata(&project, |it| (it["schemas"][0]["fields"], it["last-column-id"]) = (fields, 5.into()));

    let schema = json!({"id": "bigint", "token": "text", "at": "text", "code": "text"});
    let source = json!({"type": "file", "path": "in.jsonl", "schema": schema});
    let writer = pipeline(source, json!({"type": "iceberg", "path": project.path("lake")}));
    let good = json!({"id": 5_000_000_000_i64, "token": "9c12d441-03fe-4693-9a96-a0705ddf69c1", "at": "23:59:01", "code": "ab"});
    let bad = [json!({"id": null}), json!({"token": "x"}), json!({"at": "25:00"}), json!({"code": "abc"})];
    append(&writer, "in.jsonl", [good.clone()].into_iter().chain(bad.map(|bad| with(good.clone(), bad))));
    writer.exits(0, "run p.yaml");
    assert_eq!(columns(&project, "lake"), ["ID long", "token uuid", "at time", "code fixed[2]", "spare date"]);
    let read = query(&project, r#"select "ID" as id, token, "at", encode(code, 'escape') as code from 'lake'"#);
    assert_eq!((read, dead_letters(&writer).len()), (vec![good], 4));
}

#[test]
fn a_column_of_another_type_stops_the_run_and_the_check() {
    let project = of_file(json!({"id": "bigint"}));
    append(&project, "in.jsonl", [json!({"id": 1})]);
    project.exits(0, "run p.yaml");
    let source = json!({"type": "file", "path": project.path("in.jsonl"), "schema": {"id": "text", "more": "text"}});
    let other = pipeline(source, json!({"type": "iceberg", "path": project.path("lake")}));
    for command in ["run p.yaml", "check --connect p.yaml"] {
        let done = other.exits(1, command);
        assert_has(&(done.stdout + &done.stderr), &["`id` is text", "bigint"]);
    }
    assert_eq!(columns(&project, "lake"), ["id long"]);
}
