//! Debezium itself writes what is read here, and its code and Kafka Connect's read what is written.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rdkafka::Message as _;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use tailrace_servers::kafka::Kafka;
use tailrace_servers::{PATIENCE, eventually, unique_name};

use super::*;
use crate::postgres::database::Database;

/// A key and a value.
type Message = [Option<Vec<u8>>; 2];

/// Its large values are stored apart, so the log leaves them out of the update that follows.
const CHANGES: &str = "
    insert into every (id) values (7);
    truncate every;
    insert into every select * from copy;
    insert into every (id, t, y, jb, h, ai, at, au) select 3, s, s::bytea, to_jsonb(s), hstore('a', s),
        array_fill(1, '{3000}'), array[s], array_fill(u, '{3000}') from repeat('x', 9000) s, copy where id = 1;
    update every set b = false where id = 3;
    insert into every (id) values (4), (5);
    update every set id = 6 where id = 4;
    delete from every where id = 5;
    alter table every add coupon text;
    update every set coupon = 'spring' where id = 2;";
/// Two of the snapshot, and those of the changes with their two tombstones.
const EVENTS: usize = 16;

struct Java {
    classes: String,
    registry: String,
    folder: Project,
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

impl Java {
    fn new() -> Option<Self> {
        let servers = std::env::var_os("SERVERS_DIR").map_or(repository().join("target/servers"), PathBuf::from);
        let mut classes = Vec::new();
        for library in ["debezium", "avro-converter"] {
            if !Command::new(repository().join("scripts/servers"))
                .args(["installed", library])
                .status()
                .unwrap()
                .success()
            {
                tailrace_servers::skip(&format!("{library} is not installed: scripts/servers install {library}"));
                return None;
            }
            classes.push(format!("{}/{library}/home/lib/*", servers.display()));
        }
        let registry = tailrace_servers::variable("apicurio", "SCHEMA_REGISTRY")?;
        Some(Self { classes: classes.join(":"), registry, folder: Project::new("") })
    }

    fn command(&self) -> Command {
        let mut command = Command::new("java");
        command.args(["-XX:TieredStopAtLevel=1", "-cp", &self.classes]).current_dir(self.folder.path(""));
        command
    }

    /// What Debezium makes of the table `every` and of [`CHANGES`].
    fn capture(&self, db: &Database) -> Vec<Message> {
        let url: tokio_postgres::Config = db.url.parse().unwrap();
        let (name, port, user) = (&db.name, url.get_ports()[0], url.get_user().unwrap());
        let password = str::from_utf8(url.get_password().unwrap()).unwrap();
        let properties = format!(
            "connector.class=io.debezium.connector.postgresql.PostgresConnector plugin.name=pgoutput topic.prefix=shop \
             database.hostname=127.0.0.1 database.port={port} database.user={user} database.password={password} \
             database.dbname={name} slot.name={name} table.include.list=public.every skipped.operations=none"
        );
        self.folder.write("properties", properties.replace(' ', "\n"));
        self.folder.write("events", "");
        let mut command = self.command();
        command
            .args([&format!("-Dcount={EVENTS}"), "-Didle=120"])
            .arg(repository().join("scripts/servers.d/Debezium.java"));
        let mut debezium = command.args(["properties", "events"]).stdout(Stdio::null()).spawn().unwrap();
        eventually("the snapshot is taken", || {
            debezium.try_wait().unwrap().is_some() || !self.folder.read("events").is_empty()
        });
        CHANGES.split(';').for_each(|statement| drop(db.run(statement)));
        assert!(debezium.wait().unwrap().success());
        let bytes = |json: &Value| (!json.is_null()).then(|| json.to_string().into_bytes());
        rows(&self.folder.read("events")).iter().map(|event| [bytes(&event["key"]), bytes(&event["value"])]).collect()
    }

    /// Runs `Connect.java`.
    fn connect(&self, command: &str, topic: &str, messages: &[Message]) -> String {
        let hex = |bytes: &Option<Vec<u8>>| {
            bytes.as_ref().map_or("-".to_owned(), |bytes| bytes.iter().map(|byte| format!("{byte:02x}")).collect())
        };
        let lines = messages.iter().map(|[key, value]| format!("{topic} {} {}\n", hex(key), hex(value)));
        self.folder.write("messages", String::from_iter(lines));
        let source = repository().join("crates/tailrace/tests/tailrace/debezium/Connect.java");
        let output = self.command().arg(source).args([command, &self.registry, "messages"]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn to_avro(&self, messages: &[Message]) -> Vec<Message> {
        let bytes = |hex: &str| {
            let pairs = hex.as_bytes().chunks(2).map(|pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).ok());
            pairs.collect()
        };
        let message = |line: &str| [1, 2].map(|part| bytes(line.split(' ').nth(part).unwrap()));
        self.connect("to-avro", &unique_name(), messages).lines().map(message).collect()
    }
}

fn produce(kafka: &Kafka, topic: &str, messages: &[Message]) {
    let producer: BaseProducer = kafka.client(&[("enable.idempotence", "true")]);
    for [key, value] in messages {
        producer.send(BaseRecord { key: key.as_deref(), payload: value.as_deref(), ..BaseRecord::to(topic) }).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

fn topic_source(kafka: &Kafka, topic: &str, format: &Value) -> Value {
    let format = with(json!({"type": "debezium", "key": "id"}), format.clone());
    json!({"type": "kafka", "brokers": kafka.0, "topic": topic, "until": "end", "format": format})
}

/// The row 1, as a `json` sink writes it.
fn expected() -> Value {
    let row = r#"{"id": 1, "b": true, "i2": -32768, "i8": 9223372036854775807, "f4": 0.1, "f8": -1.5e300,
        "price": -12345678.90, "wide": "123456789012345678901234567890123456789012345.12345",
        "n": "0.000000000000000000000000000000000000000001", "m": 12.34, "t": "a \"b\" é", "v": "1234", "c": "ab ",
        "y": "AP8=", "u": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "j": {"a": [1, 2]}, "jb": {"b": null}, "x": "<a/>",
        "e": "happy", "bit1": true, "bits": "AQI=", "vb": "BQ==", "d": "1969-12-31", "t3": "23:59:59.999",
        "t6": "00:00:00.000001", "tz": "10:00:00Z", "ts3": "2024-02-29T12:34:56.789Z",
        "ts": "1901-01-01T00:00:00.000001Z", "tstz": "2024-06-01T10:00:00.123456Z", "iv": "26:03:04.5",
        "ip": "10.0.0.1/8", "mac": "08:00:2b:01:02:03", "r": "[1,5)",
        "p": {"x": 1.5, "y": 2.0, "wkb": "AQEAAAAAAAAAAAD4PwAAAAAAAABA", "srid": null}, "h": {"a": "1"}, "o": 7,
        "ai": [1, null], "at": ["x", "y"], "an": [1.5, -2.0], "ad": ["2024-01-01"], "ats": ["2024-01-01T01:02:03.000004Z"],
        "au": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"], "al": [5], "ay": ["AQ=="], "aj": [1], "af": [1.5], "coupon": null}"#;
    serde_json::from_str(row).unwrap()
}

#[test]
fn every_type_and_kind_of_change_comes_from_debezium_and_goes_back_to_it() {
    let (Some(java), Some(kafka)) = (Java::new(), Kafka::shared()) else { return };
    let Some(db) = Database::new(include_str!("every.sql")) else { return };
    db.run("create table copy as select * from every");
    for column in ["t", "y", "jb", "h", "ai", "at", "au"] {
        db.run(&format!("alter table every alter {column} set storage external"));
    }
    let json = java.capture(&db);
    assert_eq!(json.len(), EVENTS);
    assert!(json.iter().flatten().flatten().any(|bytes| String::from_utf8_lossy(bytes).contains("_unavailable_value")));

    let formats = [json!({}), json!({"registry": java.registry})];
    for (format, messages) in formats.iter().zip([json.clone(), java.to_avro(&json)]) {
        // The first run has not seen the new column, or the update that leaves values out.
        let (topic, written) = (kafka.topic(1, &[]), unique_name());
        let sink = json!({"type": "kafka", "brokers": kafka.0, "topic": written, "create": true});
        let sink = with(sink, json!({"format": with(json!({"type": "debezium"}), format.clone())}));
        let projects = [result_file(), sink].map(|sink| pipeline(topic_source(&kafka, &topic, format), sink));
        for messages in [&messages[..7], &messages[7..10], &messages[10..]] {
            produce(&kafka, &topic, messages);
            projects.iter().for_each(|project| drop(project.exits(0, "run p.yaml")));
        }
        let found = table(&projects[0]);
        assert_eq!(
            Vec::from_iter(found.iter().map(|row| row["id"].to_string())),
            db.run("select id from every order by 1")
        );
        assert_eq!((&found[0], &found[1]["coupon"]), (&expected(), &json!("spring")));
        let (large, row) = ("x".repeat(9000), &found[2]);
        assert!(row["b"] == false && row["t"] == large && row["jb"] == large && row["h"]["a"] == large);
        assert!(row["at"][0] == large && row["ai"] == json!(vec![1; 3000]) && row["au"][2999] == expected()["u"]);
        assert_eq!(row["y"], "eHh4".repeat(3000));
        assert!(projects.iter().all(|project| dead_letters(project).is_empty()));

        assert_eq!(table(&pipeline(topic_source(&kafka, &written, format), result_file())), found);
        let ours = kafka.committed(&written).into_iter().map(|it| [it.key(), it.payload()].map(|it| it.map(Vec::from)));
        let flat = rows(&java.connect("flatten", &written, &Vec::from_iter(ours)));
        let of_key =
            |id: i64| Vec::from_iter(flat.iter().filter(|pair| pair[0] == json!({"id": id})).map(|pair| &pair[1]));
        let [.., deleted, tombstone] = of_key(5)[..] else { panic!("{flat:?}") };
        assert!(deleted["__op"] == "d" && deleted["__deleted"] == "true" && deleted["id"] == 5 && tombstone.is_null());
        // Connect's own values are those that Debezium sent, but for the decimals, which it has read as numbers.
        let sent: Value = serde_json::from_slice(json[0][1].as_ref().unwrap()).unwrap();
        let (sent, row) = (&sent["payload"]["after"], *of_key(1).last().unwrap());
        for column in "id b i2 i8 f4 f8 t y u j jb e d ts tstz p h ai at ad ats au ay aj af".split(' ') {
            assert_eq!(row[column], sent[column], "{column}");
        }
        for column in ["price", "m", "an", "wide", "t6"] {
            assert_eq!(row[column], expected()[column], "{column}");
        }
    }

    // With no schemas, and with the delete events gone, as compaction may leave a topic.
    let payload = |json: &Vec<u8>| serde_json::from_slice::<Value>(json).unwrap()["payload"].take();
    let kept = json.iter().filter(|[_, value]| value.as_ref().is_none_or(|value| payload(value)["op"] != "d"));
    let bare =
        kept.map(|message| message.each_ref().map(|part| Some(payload(part.as_ref()?).to_string().into_bytes())));
    let topic = kafka.topic(1, &[]);
    produce(&kafka, &topic, &Vec::from_iter(bare));
    let format = json!({"decimals": "precise", "time_units": {"ts3": "ms", "ts": "us", "ats": "us", "t6": "us"}});
    let columns = json!({"id": "int", "price": "decimal(10,2)", "n": "text", "d": "date", "t6": "text", "jb": "json",
        "ts3": "timestamp", "ts": "timestamp", "tstz": "timestamp", "an": "decimal(6,2)[]", "ats": "timestamp[]"});
    let found =
        table(&pipeline(with(topic_source(&kafka, &topic, &format), json!({"schema": columns})), result_file()));
    assert_eq!(Vec::from_iter(found.iter().map(|row| row["id"].as_i64().unwrap())), [1, 2, 3, 6]);
    found[0].as_object().unwrap().iter().for_each(|(column, value)| assert_eq!(*value, expected()[column], "{column}"));
}
