//! Examples, run as their comments say, against real servers, sockets and programs. Others are with their connectors' tests.

use std::io::{Read, Write};
use std::net::UdpSocket;
use std::sync::Arc;

use parking_lot::Mutex;
use rdkafka::Message;
use tailrace_servers::kafka::Kafka;
use tailrace_servers::mqtt::Mosquitto;
use tailrace_servers::port::Port;
use tailrace_servers::{PATIENCE, Server};

use super::*;
use crate::postgres::database::Database;
use crate::running::{Running, example};
use crate::tooling::manual::pages::{blocks, read};

/// Publishes what is no record until it shows as a dead letter, since a broker keeps nothing before the subscription.
fn wait_for_subscription(run: &mut Running, broker: &Mosquitto, topic: &str) {
    let project = run.project();
    run.until("it has subscribed", || {
        broker.publish(topic, ["probe".to_owned()]);
        !project.command("dead-letters list pipeline.yaml").output().unwrap().stdout.is_empty()
    });
}

#[test]
fn sensor_alerts_reach_the_webhook_and_the_broker() {
    let Some(broker) = Mosquitto::start() else { return };
    let (project, port, posted) =
        (example("sensor-alerts"), Port::reserve(), Arc::new(Mutex::new(Vec::<Value>::new())));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let (listener, kept) = (port.listen(), posted.clone());
    let routes = axum::Router::new().fallback(async move |body: String| kept.lock().extend(rows(&body)));
    runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await });
    let panel = broker.subscribe("alerts/#");

    let flags = format!("--set MQTT_URL={} --set WEBHOOK=http://{port}/", broker.url());
    let mut run = Running::start(
        &project,
        &format!("run pipeline.yaml {flags} --option sources.readings.event_time.on_idle=hold"),
    );
    wait_for_subscription(&mut run, &broker, "plant/readings");
    broker.publish("plant/readings", project.read("readings.jsonl").lines().map(str::to_owned));
    run.until("both alerts are posted", || posted.lock().len() >= 2);
    run.stop();

    let mut alerts = posted.lock().clone();
    alerts.sort_by_key(|alert| alert["sensor"].to_string());
    assert_eq!(column(&alerts, "sensor"), json!(["cellar", "kiln"]));
    assert_eq!(column(&alerts, "alert"), json!(["silent", "too hot"]));
    let mut topics = Vec::from_iter(broker.received(&panel).into_iter().map(|(topic, _)| topic));
    topics.sort();
    assert_eq!(topics, ["alerts/cellar", "alerts/kiln"]);
}

#[test]
fn sensors_give_averages_in_postgres_and_an_alert_in_kafka() {
    let (Some(kafka), Some(db), Some(broker)) = (Kafka::shared(), Database::new(""), Mosquitto::start()) else {
        return;
    };
    let (project, topic) = (example("sensors"), kafka.topic(1, &[]));
    let mut command = project.command("run pipeline.yaml");
    command.env("MQTT_URL", broker.url()).env("POSTGRES_URL", &db.url).env("TOPIC", &topic);
    let mut run = Running::spawn(&project, command);
    wait_for_subscription(&mut run, &broker, "plant/probe/climate");
    for (topic, reading) in project.read("readings.txt").lines().map(|line| line.split_once(' ').unwrap()) {
        broker.publish(topic, [reading.to_owned()]);
    }
    let averages = || db.run("select device, celsius, humidity, readings from climate_by_minute order by device");
    run.until("the first minute is written", || db.has("climate_by_minute") && averages().len() == 2);
    run.stop();
    assert_eq!(averages(), ["cellar|12|81|2", "kiln|60|9|2"]);
    let [alert] = &kafka.committed(&topic)[..] else { panic!("one reading is hot") };
    assert_has(str::from_utf8(alert.payload().unwrap()).unwrap(), &["kiln", "65"]);
}

#[test]
fn an_order_that_is_posted_twice_is_priced_once_from_two_databases() {
    let (project, port) = (example("order-intake"), Port::reserve());
    let Some(customers) = Database::new(&project.read("customers.sql")) else { return };
    let Some(products) = crate::mysql::database::Database::new(&project.read("products.sql")) else { return };
    let mut command = project.command(&format!("run pipeline.yaml --set LISTEN={port}"));
    command.env("POSTGRES_URL", &customers.url).env("MYSQL_URL", &products.url);
    let mut run = Running::spawn(&project, command);
    run.says("listening on");
    let order = json!({"id": 1, "customer_id": 2, "sku": "kettle", "qty": 2}).to_string();
    for _ in 0..2 {
        let (mut client, mut answer) = (port.connect(), String::new());
        let head = format!("POST /orders HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: {}", order.len());
        client.write_all(format!("{head}\r\n\r\n{order}").as_bytes()).unwrap();
        client.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
    }
    run.stop();
    assert_eq!(
        rows(&project.read("out/orders.jsonl")),
        [json!({"id": 1, "customer": "Grace", "sku": "kettle", "total": 39.8})]
    );
}

#[test]
fn events_from_tcp_and_udp_are_relayed_to_rsyslog() {
    let Some(rsyslog) = Server::start("rsyslog") else { return };
    let (project, tcp, client) = (example("syslog-relay"), Port::reserve(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let flags = format!("--set TCP={tcp} --set UDP={udp} --set SYSLOG_ADDRESS={}", rsyslog.variable("SYSLOG_ADDRESS"));
    let mut run = Running::start(&project, &format!("run pipeline.yaml {flags}"));
    run.says("connections: listening on");
    run.says("datagrams: listening on");
    let event =
        |level: &str, message: &str| format!("{}\n", json!({"app": "shop", "level": level, "message": message}));
    tcp.connect().write_all((event("debug", "cache hit") + &event("error", "payment refused")).as_bytes()).unwrap();
    client.send_to(event("info", "backup done").as_bytes(), udp).unwrap();
    let logged = || fs::read_to_string(rsyslog.variable("SYSLOG_FILE")).unwrap_or_default();
    run.until("both are logged", || logged().contains("payment refused") && logged().contains("backup done"));
    run.stop();
    assert!(!logged().contains("cache hit"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_scale_s_stable_weight_is_shown_and_sent_on() {
    let (project, port) = (example("weighing-scale"), Port::reserve());
    let (scale, listener) = (tailrace_servers::terminal::Terminal::plug(project.path("tty")), port.listen());
    let mut run = Running::start(&project, &format!("run pipeline.yaml --set PORT=tty --set LABELS={port}"));
    scale.send("\r\nST,GS,+  0.000kg\r\nUS,GS,+  1.190kg\r\nST,GS,+  1.250kg\r\n");
    run.until("the weight is shown", || project.read("stdout").ends_with('\n'));
    run.stop();
    let mut sent = String::new();
    listener.accept().unwrap().0.read_to_string(&mut sent).unwrap();
    assert_eq!([sent, project.read("stdout")], ["{\"grams\":1250}\n"; 2]);
}

#[test]
fn the_use_of_a_disk_is_sent_as_a_gauge() {
    let (statsd, mut datagram) = (UdpSocket::bind("127.0.0.1:0").unwrap(), [0; 100]);
    statsd.set_read_timeout(Some(PATIENCE)).unwrap();
    example("disk-metrics").exits(0, &format!("run pipeline.yaml --set STATSD={}", statsd.local_addr().unwrap()));
    let length = statsd.recv(&mut datagram).unwrap();
    let gauge = str::from_utf8(&datagram[..length]).unwrap();
    assert!(regex::Regex::new(r"^disk\.used_percent:\d+\|g$").unwrap().is_match(gauge), "{gauge}");
}

#[test]
fn a_program_loads_the_newest_row_of_each_order_into_sqlite() {
    let project = example("sqlite-load");
    project.exits(0, "run pipeline.yaml");
    let query = "import sqlite3; print(*sqlite3.connect('out/orders.db').execute('select * from orders'))";
    let printed = exits(0, Command::new("python3").args(["-c", query]).current_dir(project.path(""))).stdout;
    assert_eq!(printed, "(1, 'shipped') (2, 'placed')\n");
}

#[test]
fn a_cluster_counts_the_views_of_every_partition() {
    let Some(kafka) = Kafka::shared() else { return };
    let (project, views, counts) = (example("cluster"), kafka.topic(4, &[]), kafka.topic(1, &[]));
    let view = |time: &str| json!({"page": "/", "at": format!("2024-03-04T{time}Z")}).to_string();
    kafka.produce(&views, (0..4).flat_map(|partition| ["09:00:10", "09:01:10"].map(|time| (partition, view(time)))));
    let topics = format!("--option sources.views.topic={views} --option sinks.out.topic={counts}");
    let mut run = Running::start(&project, &format!("run pipeline.yaml --instance a {topics}"));
    run.until("the first minute is counted", || !kafka.committed(&counts).is_empty());
    run.stop();
    let [count] = &kafka.committed(&counts)[..] else { panic!("the second minute is still open") };
    let count: Value = serde_json::from_slice(count.payload().unwrap()).unwrap();
    assert_eq!(count, json!({"page": "/", "minute": "2024-03-04T09:00:00Z", "views": 4}));
}

#[test]
fn validation_names_each_bad_line_of_standard_input() {
    let project = example("validate");
    let input = fs::File::open(project.path("orders.jsonl")).unwrap();
    let said = exits(0, project.command("run pipeline.yaml").stdin(input)).stderr;
    assert_has(&said, &["stdin:2", "the total is negative", "stdin:3", "yesterday", "2 records failed"]);
}

#[test]
fn a_second_pipeline_follows_the_iceberg_tables_of_the_first() {
    let project = example("iceberg");
    let shares = || {
        project.exits(0, "run pipeline.yaml");
        project.exits(0, "run read.yaml");
        project.read("out/shares.csv")
    };
    assert_eq!(shares(), "id,day,percent\n1,2024-03-04,61\n2,2024-03-04,39\n3,2024-03-05,100\n");
    project.write("orders.jsonl", project.read("orders.jsonl") + "{\"op\": \"delete\", \"id\": 1}\n");
    assert_eq!(shares(), "id,day,percent\n2,2024-03-04,100\n3,2024-03-05,100\n");
}

#[test]
fn the_guide_from_kafka_to_a_table_keeps_the_newest_row_of_each_order() {
    let (Some(kafka), Some(db)) = (Kafka::shared(), Database::new("")) else { return };
    let (guide, topic) = (read("docs/kafka-to-table.md"), kafka.topic(1, &[]));
    let blocks = blocks(&guide);
    let block = |marks: &str| blocks.iter().find(|block| block.marks == marks).unwrap().body;
    let project = Project::new(block("yaml"));
    kafka.produce(&topic, block("json").lines().map(|line| (0, line.to_owned())));
    let options = format!("--option sources.orders.topic={topic} --option sources.orders.until=end");
    project.exits(0, &format!("run p.yaml --set REPORTS={} {options}", db.url));
    let table = db.run("select id, status, total from orders order by id");
    assert_eq!(table, ["1|shipped|19.90", "2|placed|35.50"]);
    assert_has(&guide, &[&table.join("\n")]);
    assert_has(&project.exits(0, &format!("dead-letters list p.yaml --set REPORTS={}", db.url)).stdout, &["`free`"]);
}
