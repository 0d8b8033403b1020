use tailrace::Registry;
use tailrace_conformance::{Record, SinkSuite};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_sink_conforms_with_a_key_and_without() {
    let record = |row: &Value| Record::new(row["id"].as_i64().unwrap(), row["text"].as_str().unwrap());
    for key in [None, Some("id")] {
        let project = Project::new("");
        SinkSuite::new(
            Registry::standard(),
            |case| json!({"type": "iceberg", "path": project.path(&case.name), "key": key}),
        )
        .read_back(async |case| match project.path(&case.name).exists() {
            true => Ok(query(&project, &format!("select * from '{}'", case.name)).iter().map(record).collect()),
            false => Ok(Vec::new()),
        })
        .unopenable(|_| json!({"type": "iceberg", "path": project.path("p.yaml/lake")}))
        .run()
        .await;
    }
}
