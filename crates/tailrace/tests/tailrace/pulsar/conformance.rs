use tailrace::Registry;
use tailrace_conformance::{Record, SinkSuite, SourceSuite};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_source_conforms() {
    let Some(pulsar) = Pulsar::shared() else { return };
    SourceSuite::new(Registry::standard(), |case| pulsar.operator(&case.name))
        .setup(async |case| {
            pulsar.create(&case.name, 0);
            Ok(())
        })
        .feed(async |case, records| {
            pulsar.produce(&case.name, records.iter().map(|record| json!({"payload": record.to_json()})), batches(7));
            Ok(())
        })
        .unopenable(|_| pulsar.operator("missing"))
        .run()
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sink_conforms() {
    let Some(pulsar) = Pulsar::shared() else { return };
    SinkSuite::new(Registry::standard(), |case| pulsar.operator(&case.name))
        .setup(async |case| {
            pulsar.create(&case.name, 0);
            Ok(())
        })
        .read_back(async |case| {
            let messages = pulsar.read(&case.name);
            messages.iter().map(|message| Record::from_json(message["payload"].as_str().unwrap().as_bytes())).collect()
        })
        .unopenable(|_| pulsar.operator("missing"))
        .run()
        .await;
}
