//! Mistakes in the options that say where a table is. None of these needs a server.

use serde_json::{Value, json};

use super::Lake;
use crate::project::assert_has;
use crate::running::with;

fn rest(more: Value) -> Value {
    json!({"table": "shop.orders", "catalog": with(json!({"type": "rest", "url": "http://catalog.invalid"}), more)})
}

fn hive(more: Value) -> Value {
    rest(with(json!({"type": "hive", "url": "thrift://metastore.invalid"}), more))
}

#[test]
fn each_mistake_is_shown_at_its_option_with_no_secret() {
    let client = json!({"client_id": "etl", "client_secret": "hunter-2"});
    for (table, at, words) in [
        (json!({}), "out", "add `path`, or `catalog` and `table`"),
        (json!({"path": ""}), "\"\"", "the path is empty"),
        (json!({"path": "gs://bucket/lake"}), "gs:", "cannot be at such a URL"),
        (json!({"path": "s3:///lake"}), "s3:", "names no bucket"),
        (json!({"path": "lake/{table}"}), "lake/", "a source with `tables`"),
        (json!({"path": "lake", "s3": {"region": "eu-west-1"}}), "s3", "`s3` is for a bucket"),
        (json!({"path": "s3://b/lake", "s3": {"access_key_id": "hunter-2"}}), "s3", "go together"),
        (json!({"path": "lake", "table": "shop.orders"}), "table", "and there is none"),
        (with(rest(json!({})), json!({"path": "lake"})), "path", "either a `path` or a `catalog`"),
        (json!({"catalog": rest(json!({}))["catalog"]}), "catalog", "needs a `table`"),
        (with(rest(json!({})), json!({"table": "orders"})), "orders", "`NAMESPACE.NAME`"),
        (with(rest(json!({})), json!({"table": "shop..orders"})), "shop..", "`NAMESPACE.NAME`"),
        (rest(json!({"type": "glue"})), "glue", "`rest`, `hive`"),
        (rest(json!({"uri": "x"})), "uri", "did you mean `url`"),
        (rest(json!({"url": "thrift://metastore.invalid"})), "thrift:", "neither `http://` nor `https://`"),
        (rest(json!({"url": "http://me:hunter-2@catalog.invalid"})), "http:", "cannot hold a user"),
        (rest(json!({"url": "http://catalog.invalid?warehouse=x"})), "http:", "with `warehouse`"),
        (rest(json!({"token": "hunter-2 and more"})), "\"token", "no space"),
        (rest(with(client.clone(), json!({"token": "hunter-2"}))), "token", "two ways to sign in"),
        (rest(json!({"client_id": "etl"})), "client_id", "needs a `client_secret`"),
        (rest(json!({"client_secret": "hunter-2"})), "client_secret", "needs a `client_id`"),
        (rest(with(client, json!({"token_url": "login"}))), "token_url", "not a URL"),
        (rest(json!({"tls": {}})), "tls", "`https://`"),
        (rest(json!({"timeout": "0s"})), "0s", "longer than 0"),
        (rest(json!({"headers": {"Content-Type": "x"}})), "Content-Type", "describes the body"),
        (hive(json!({"url": "http://metastore.invalid/x"})), "http:", "`thrift://HOST:9083`"),
        (hive(json!({"token": "hunter-2"})), "token", "is for a `rest` catalog"),
        (hive(json!({"warehouse": "hdfs://namenode/lake"})), "hdfs:", "cannot be at such a URL"),
        (with(hive(json!({})), json!({"table": "a.b.c"})), "a.b.c", "`DATABASE.NAME`"),
    ] {
        let lake = Lake::new(table);
        // One option to a line, so that the line that is shown tells where the error points.
        let pipeline: Value = serde_json::from_str(&lake.0.read("p.yaml")).unwrap();
        lake.0.write("p.yaml", format!("{pipeline:#}"));
        let said = lake.exits(2, "check p.yaml");
        assert_has(&said, &[words]);
        let shown = said.lines().find(|line| line.trim_start().starts_with(|first: char| first.is_ascii_digit()));
        assert_has(shown.unwrap_or(&said), &[at]);
        assert!(!said.contains("hunter-2"), "{said}");
    }
}

#[test]
fn two_sinks_cannot_write_one_table_however_its_path_is_spelled() {
    let lake = Lake::new(json!({"path": "lake"}));
    let mut pipeline: Value = serde_json::from_str(&lake.0.read("p.yaml")).unwrap();
    pipeline["sinks"]["again"] = json!({"type": "iceberg", "input": "in", "path": "./other/../lake/"});
    lake.0.write("p.yaml", pipeline.to_string());
    assert_has(&lake.exits(2, "check p.yaml"), &["the Iceberg table"]);
}
