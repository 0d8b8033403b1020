//! A table with no catalog, in S3.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tailrace_servers::eventually;
use tailrace_servers::s3::Place;

use super::proxy::{Message, serve};
use super::{Lake, has_pyiceberg, in_bucket, numbers, read_by_pyiceberg};
use crate::project::assert_has;
use crate::running::{Running, with};

/// The options of the table, reached through `answer`.
fn behind(place: &Place, answer: impl Fn(Message, &Place) -> Option<Message> + Send + Sync + 'static) -> Value {
    let (mut table, place) = (in_bucket(place), place.clone());
    table["s3"]["endpoint"] = serve(move |request| answer(request, &place)).into();
    table
}

fn publishes_rows(request: &Message) -> bool {
    request.method() == "PUT"
        && request.target().ends_with(".metadata.json")
        && request.text().contains("manifest-list")
}

#[test]
fn a_large_file_goes_in_parts_and_what_a_kill_left_of_one_is_freed() {
    let Some(place) = Place::shared().filter(|_| has_pyiceberg()) else { return };
    let (is_stalling, parts) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicUsize::new(0)));
    let (stalls, counted) = (is_stalling.clone(), parts.clone());
    let table = behind(&place, move |request, place| {
        assert!(request.body.len() <= 5 << 20);
        if request.target().contains("partNumber") {
            let is_first = counted.fetch_add(1, SeqCst) == 0;
            eventually("the run is killed", || !is_first || !stalls.load(SeqCst));
            // The first never arrives, and the second is asked for again.
            if counted.load(SeqCst) <= 2 {
                return Some(Message::reply(503, "<Error><Code>SlowDown</Code></Error>"));
            }
        }
        Some(request.pass_to_bucket(place))
    });
    let (lake, mut rng) = (Lake::new(json!({})), fastrand::Rng::with_seed(1));
    let more = json!({"commit_interval": "1h", "properties": {"write.parquet.compression-codec": "uncompressed"}});
    lake.write_to(with(table, more), json!({"schema": {"n": "bigint", "noise": "text"}}));
    let mut noise = || String::from_iter((0..1000).map(|_| rng.alphanumeric()));
    lake.0.write(
        "in.jsonl",
        String::from_iter((0..12_000).map(|n| format!("{{\"n\":{n},\"noise\":\"{}\"}}\n", noise()))),
    );

    let mut run = Running::spawn(&lake.0, lake.command("run p.yaml --workers 1"));
    run.until("a part is sent", || parts.load(SeqCst) > 0);
    drop(run);
    is_stalling.store(false, SeqCst);
    assert_eq!(place.uploads().len(), 1);

    lake.exits(0, "run p.yaml --workers 1");
    assert!(parts.load(SeqCst) >= 4);
    assert_eq!(place.uploads(), []);
    assert_eq!(read_by_pyiceberg(&in_bucket(&place)), numbers(0..12_000));
}

#[test]
fn a_service_that_ignores_the_condition_is_refused() {
    let Some(place) = Place::shared() else { return };
    let lake = Lake::new(behind(&place, |mut request, place| {
        request.headers.remove("if-none-match");
        Some(request.pass_to_bucket(place))
    }));
    lake.add(0..3);
    assert_has(&lake.exits(1, "run p.yaml"), &["ignores `If-None-Match`", "`catalog`"]);
    assert_eq!(place.names(""), [""; 0]);
}

#[test]
fn a_commit_whose_answer_is_lost_counts_once_and_reaches_the_hint() {
    let Some(place) = Place::shared().filter(|_| has_pyiceberg()) else { return };
    let lake = Lake::new(behind(&place, |request, place| {
        Some(request.pass_to_bucket(place)).filter(|_| !publishes_rows(&request))
    }));
    assert_has(&lake.load(0..3), &["trying again"]);
    lake.load(3..6);
    assert_eq!(read_by_pyiceberg(&in_bucket(&place)), numbers(0..6));
}

#[test]
fn a_commit_that_stalls_until_its_version_was_made_and_deleted_is_made_again() {
    let Some(place) = Place::shared() else { return };
    let short = json!({"properties": {"write.metadata.previous-versions-max": "1"}});
    let other = Mutex::new(Some(Lake::new(with(in_bucket(&place), short.clone()))));
    let table = behind(&place, move |request, place| {
        if let Some(other) = publishes_rows(&request).then(|| other.lock().unwrap().take()).flatten() {
            (3..6).for_each(|n| drop(other.load(n..n + 1)));
        }
        Some(request.pass_to_bucket(place))
    });
    let lake = Lake::new(with(with(table, short), json!({"commit_timeout": "2m"})));
    assert_has(&lake.load(0..3), &["other writers overtook a commit"]);
    assert_eq!(lake.read(in_bucket(&place)), numbers(0..6));
}

#[test]
fn a_wrong_key_or_bucket_ends_the_run_and_s3a_is_s3() {
    let Some(place) = Place::shared() else { return };
    let mut table = in_bucket(&place);
    table["s3"]["secret_access_key"] = "not-the-secret".into();
    let said = Lake::new(table).exits(1, "check p.yaml --connect");
    assert_has(&said, &["check the credentials"]);
    assert!(!said.contains("not-the-secret"));

    let lake = Lake::new(with(in_bucket(&place), json!({"path": "s3://no-such-bucket/lake"})));
    assert_has(&lake.exits(1, "run p.yaml"), &["create the bucket"]);

    let lake = Lake::new(with(in_bucket(&place), json!({"path": place.url("lake/").replace("s3:", "s3a:")})));
    lake.load(0..3);
    assert_eq!(lake.read(in_bucket(&place)), numbers(0..3));
}
