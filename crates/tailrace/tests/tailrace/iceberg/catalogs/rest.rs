//! Tables in Iceberg's own REST catalog, through outages and lost answers.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tailrace_servers::s3::Place;
use tailrace_servers::{eventually, variable};

use super::proxy::{Message, serve};
use super::{Lake, exits, has_pyiceberg, numbers, other_engine, read_by_pyiceberg, unique_name};
use crate::project::assert_has;
use crate::running::{Running, with};

/// A new table of the shared catalog.
pub struct Rest {
    pub url: String,
    pub name: String,
}

impl Rest {
    #[track_caller]
    pub fn at(name: &str) -> Option<Self> {
        let url = variable("iceberg-rest", name).filter(|_| has_pyiceberg())?;
        Some(Self { url, name: format!("{}.numbers", unique_name()) })
    }

    #[track_caller]
    pub fn on_disk() -> Option<Self> {
        Self::at("ICEBERG_REST_URL")
    }

    pub fn table(&self) -> Value {
        json!({"catalog": {"type": "rest", "url": self.url}, "table": self.name})
    }

    /// The same, reached through `answer`, which is also given the real catalog's URL.
    pub fn behind(&self, answer: impl Fn(Message, &str) -> Option<Message> + Send + Sync + 'static) -> Value {
        let (mut table, url) = (self.table(), self.url.clone());
        table["catalog"]["url"] = serve(move |request| answer(request, &url)).into();
        table
    }
}

#[test]
fn a_table_in_a_bucket_is_created_written_beside_another_engine_and_read() {
    let Some((rest, place)) = Rest::at("ICEBERG_REST_S3_URL").zip(Place::shared()) else { return };
    let table = with(rest.table(), json!({"s3": place.options()}));
    let lake = Lake::new(table.clone());
    lake.exits(0, "check p.yaml --connect");
    lake.load(0..3);
    exits(0, &mut other_engine(&table, "append 3 4"));
    lake.load(4..6);
    lake.exits(0, "check p.yaml --connect");
    assert_eq!(read_by_pyiceberg(&table), numbers(0..6));
    assert_eq!(lake.read(table), numbers(0..6));

    assert_has(&Lake::new(rest.table()).exits(1, "check p.yaml --connect"), &["there are no credentials"]);
}

#[test]
fn the_prefix_of_a_warehouse_is_used_and_nested_namespaces_are_created() {
    let Some(mut rest) = Rest::on_disk() else { return };
    let outer = unique_name();
    rest.name = format!("{outer}.São Tomé.order-items");
    let created = Arc::new(Mutex::new(Vec::new()));
    let namespaces = created.clone();
    let mut table = rest.behind(move |request, url| {
        if request.target().starts_with("/api/v1/config") {
            let here = format!("http://{}/moved", request.header("host"));
            let own = request.clone().with_target("/v1/config").pass_to(url).json()["overrides"].take();
            let overrides = with(own, json!({"prefix": "ws/main%7Cx", "uri": here}));
            let config = json!({"defaults": {"prefix": "wrong"}, "overrides": overrides});
            return Some(match request.target().ends_with("?warehouse=my+lake%26co") {
                true => Message::reply(200, config),
                false => Message::error(404, "NoSuchWarehouseException", "Unknown warehouse"),
            });
        }
        assert_eq!(request.header("polaris-realm"), "north");
        let target = format!("/v1/{}", request.target().strip_prefix("/moved/v1/ws/main%7Cx/").unwrap());
        // The real server makes tables in namespaces that do not exist, which others refuse.
        if target == "/v1/namespaces" {
            namespaces.lock().unwrap().push(request.json()["namespace"].clone());
        } else if namespaces.lock().unwrap().len() < 2 {
            return Some(Message::error(404, "NoSuchNamespaceException", "No such namespace"));
        }
        Some(request.with_target(&target).pass_to(url))
    });
    table["catalog"]["url"] = format!("{}/api/", table["catalog"]["url"].as_str().unwrap()).into();
    table["catalog"]["headers"] = json!({"Polaris-Realm": "north"});
    assert_has(&Lake::new(table.clone()).exits(1, "run p.yaml"), &["Unknown warehouse", "`catalog.warehouse`"]);

    table["catalog"]["warehouse"] = "my lake&co".into();
    Lake::new(table).load(0..3);
    assert_eq!(*created.lock().unwrap(), [json!([outer]), json!([outer, "São Tomé"])]);
    assert_eq!(read_by_pyiceberg(&rest.table()), numbers(0..3));
}

#[test]
fn rows_count_once_whatever_becomes_of_a_commit_and_no_commit_is_sent_twice() {
    let Some(rest) = Rest::on_disk() else { return };
    let commits = Arc::new(AtomicUsize::new(0));
    let (counted, late) = (commits.clone(), Mutex::new(None::<Message>));
    let mut table = rest.behind(move |request, url| {
        if !request.adds_snapshot() {
            return Some(request.pass_to(url));
        }
        // One that was given up on arrives just before the next.
        drop(late.lock().unwrap().take().map(|late| late.pass_to(url)));
        let applied = |reply: Option<Message>| (request.pass_to(url), reply).1;
        match counted.fetch_add(1, SeqCst) {
            0 => applied(None),
            1 => applied(Some(Message::error(500, "CommitStateUnknownException", "It may have worked"))),
            2 => applied(Some(Message::reply(200, "<html>"))),
            // A gateway repeats it.
            3 => (request.pass_to(url), Some(request.pass_to(url))).1,
            4 => Some(Message::reply(504, "")),
            5 => Some(Message::error(409, "CommitFailedException", "The catalog is busy")),
            6 => {
                late.lock().unwrap().replace(request);
                std::thread::sleep(std::time::Duration::from_secs(4));
                None
            }
            _ => Some(request.pass_to(url)),
        }
    });
    table["catalog"]["timeout"] = "3s".into();
    let lake = Lake::new(with(table, json!({"commit_interval": "1h"})));
    // Each of these was applied, so it is found and not sent again.
    for n in 0..4 {
        assert_has(&lake.load(n..n + 1), &["trying again"]);
        assert_eq!(commits.load(SeqCst), n as usize + 1);
    }
    lake.load(4..5);
    assert_eq!(read_by_pyiceberg(&rest.table()), numbers(0..5));
}

#[test]
fn a_commit_whose_answer_was_lost_is_not_repeated_after_its_snapshot_has_expired() {
    let Some(rest) = Rest::on_disk() else { return };
    let (has_lost, is_down) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
    let (lost, down) = (has_lost.clone(), is_down.clone());
    let lake = Lake::new(rest.behind(move |request, url| {
        let reply = (!down.load(SeqCst)).then(|| request.pass_to(url));
        if request.adds_snapshot() && !lost.load(SeqCst) {
            down.store(true, SeqCst);
            lost.store(true, SeqCst);
            return None;
        }
        reply
    }));
    lake.add(0..3);
    let mut run = Running::spawn(&lake.0, lake.command("run p.yaml"));
    run.until("an answer is lost", || has_lost.load(SeqCst));
    run.says("trying again");
    drop(run);

    exits(0, &mut other_engine(&rest.table(), "append 3 4"));
    exits(0, &mut other_engine(&rest.table(), "expire"));
    is_down.store(false, SeqCst);
    lake.load(4..6);
    assert_eq!(read_by_pyiceberg(&rest.table()), numbers(0..6));
}

#[test]
fn a_commit_that_another_engine_came_before_is_made_again() {
    let Some(rest) = Rest::on_disk() else { return };
    let (direct, is_first) = (rest.table(), AtomicBool::new(true));
    let table = rest.behind(move |request, url| {
        if request.adds_snapshot() && is_first.swap(false, SeqCst) {
            exits(0, &mut other_engine(&direct, "append 3 4"));
        }
        Some(request.pass_to(url))
    });
    let log = Lake::new(with(table, json!({"commit_timeout": "2m"}))).load(0..3);
    assert!(!log.contains("trying again"), "{log}");
    assert_eq!(read_by_pyiceberg(&rest.table()), numbers(0..4));
}

#[test]
fn a_source_that_follows_waits_out_an_outage_and_asks_only_for_what_has_changed() {
    let Some(rest) = Rest::on_disk() else { return };
    let (is_down, unchanged) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicUsize::new(0)));
    let (down, counted, refusals) = (is_down.clone(), unchanged.clone(), Arc::new(AtomicUsize::new(0)));
    let refused = refusals.clone();
    let table = rest.behind(move |request, url| {
        if down.load(SeqCst) {
            // At first it is a gateway with nothing behind it.
            return Some(match refusals.fetch_add(1, SeqCst) {
                0 | 1 => Message::reply(404, "404 page not found"),
                _ => Message::error(503, "ServiceUnavailableException", "Slow down"),
            });
        }
        let reply = request.pass_to(url);
        counted.fetch_add(usize::from(reply.target() == "304"), SeqCst);
        Some(reply)
    });
    let (writer, reader) = (Lake::new(rest.table()), Lake::new(json!({})));
    writer.load(0..1);
    let source = with(json!({"type": "iceberg", "follow": true, "poll_interval": "50ms"}), table);
    reader.0.write(
        "p.yaml",
        json!({"sources": {"in": source}, "sinks": {"out": {"type": "stdout", "input": "in"}}}).to_string(),
    );
    let mut run = Running::spawn(&reader.0, reader.command("run p.yaml"));
    run.until("the catalog says that nothing has changed", || unchanged.load(SeqCst) > 0);
    is_down.store(true, SeqCst);
    run.until("it has asked again", || refused.load(SeqCst) > 3);
    run.says("status 404");
    writer.load(1..2);
    is_down.store(false, SeqCst);
    eventually("the new row is read", || reader.0.read("stdout") == "{\"n\":0}\n{\"n\":1}\n");
    run.stop();
}

#[test]
fn a_refusal_ends_the_run_in_the_catalogs_words() {
    let Some(rest) = Rest::on_disk() else { return };
    for (status, kind, remedy) in [(403, "ForbiddenException", "grant that right"), (400, "BadRequestException", "")] {
        let lake = Lake::new(rest.behind(move |request, url| match request.adds_snapshot() {
            true => Some(Message::error(status, kind, "This table is frozen\n\tat some.Java.stack")),
            false => Some(request.pass_to(url)),
        }));
        lake.add(0..3);
        let said = lake.exits(1, "run p.yaml");
        assert_has(
            &said,
            &[&format!("cannot commit to the table `{}`: {kind}: This table is frozen", rest.name), remedy],
        );
        assert!(!said.contains("Java"));
    }
    let other = rest.behind(|_, _| Some(Message::reply(200, "<html>Welcome</html>")));
    assert_has(&Lake::new(other).exits(1, "check p.yaml --connect"), &["is not an Iceberg REST catalog's"]);
}
