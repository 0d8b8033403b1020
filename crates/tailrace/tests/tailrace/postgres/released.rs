//! The position that tailrace 0.1.0 stored for `mode: cdc`.

use tailrace::Registry;
use tailrace::operator::{Context, Planning, SourcePlan, schema};
use tailrace_core::host::{Content, Opaque};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_that_it_left_unfinished_goes_on_with_each_change_once() {
    let table = "create table t (id int primary key, v text); insert into t values (1, 'a'), (2, 'b'), (3, 'c')";
    let Some(db) = Database::new(&format!("{table}; create publication old for table t")) else { return };
    let lsn =
        db.number(&format!("select lsn - '0/0' from pg_create_logical_replication_slot('{}', 'pgoutput')", db.name));
    let at = json!({
        "slot": db.name, "publication": "old", "oid": db.number("select 't'::regclass::oid"),
        "snapshot": {"rows": 1, "after": ["1"], "digest": 0}, "seams": [], "lsn": lsn, "last": [0, 0], "records": 1,
    });
    db.run("update t set v = 'changed' where id <> 2");

    let (registry, mut cx) = (tailrace_core::Registry::from(Registry::standard()), Context::detached("in"));
    cx.positions
        .insert("table".to_owned(), json!({"version": 1, "subject": "the changes of public.t by id", "at": at}));
    (cx.schema, cx.metadata) = (schema::parse(&json!({"id": "int", "v": "text"})).unwrap(), vec!["op".to_owned()]);
    let (options, mut input) = (json!({"url": db.url, "table": "t", "mode": "cdc", "until": "end"}), cx.schema.clone());
    let plan: SourcePlan =
        registry.plan("postgres", &options, &[], &mut Planning::new(&registry, "".as_ref(), &mut input)).unwrap();
    let (mut source, mut lines) = ((plan.inner().make)(), Vec::new());
    source.open(&cx).await.unwrap();
    while let Some(chunks) = source.read(100).await.unwrap().into_chunks() {
        for chunk in chunks {
            let Content::Frames(frames) = chunk.into_inner().content else { panic!("it gives frames") };
            lines.extend(frames.iter().map(|line| String::from_utf8_lossy(line).into_owned()));
        }
    }
    source.close().await;
    assert_eq!(lines, ["2\tb", "3\tchanged", "1\tchanged"]);
}
