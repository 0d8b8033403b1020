//! The keys that a REST catalog gives out for a table's files.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tailrace_servers::s3::Place;

use super::proxy::{Message, serve};
use super::rest::Rest;
use super::{Lake, exits, numbers, read_by_pyiceberg};
use crate::project::assert_has;
use crate::running::with;

fn now_ms() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

/// The key and the session token of a request, which are in its headers or in its URL.
fn credentials(request: &Message) -> (String, String) {
    let text = format!("{} {}", request.header("authorization"), request.target());
    let after = |name: &str| text.split_once(name).map_or("", |(_, rest)| rest.split(['/', '%', '&']).next().unwrap());
    (after("Credential=").to_owned(), [request.header("x-amz-security-token"), after("Security-Token=")].concat())
}

/// The table, behind a catalog that adds to each answer about it what `more` gives.
fn vending(rest: &Rest, more: impl Fn(&Message) -> Value + Send + Sync + 'static) -> Value {
    rest.behind(move |mut request, url| {
        request.headers.remove("if-none-match");
        let mut reply = request.pass_to(url);
        if reply.json()["metadata"].is_object() && !request.text().contains("updates") {
            reply.body = with(reply.json(), more(&request)).to_string().into();
        }
        Some(reply)
    })
}

/// A service that takes only the keys that it gave out, each until its time is up.
#[derive(Default)]
struct Issuer {
    expiries_ms: Mutex<Vec<i64>>,
    refusals: AtomicUsize,
}

impl Issuer {
    fn table(self: &Arc<Self>, rest: &Rest, place: &Place, life_ms: i64, tells_expiry: bool) -> Value {
        let (issuer, place) = (self.clone(), place.clone());
        let endpoint = serve(move |request| {
            let (key, token) = credentials(&request);
            let index: usize = key.strip_prefix("vended-").unwrap().parse().unwrap();
            assert_eq!(token, format!("session-{index}"));
            if issuer.expiries_ms.lock().unwrap()[index] < now_ms() {
                issuer.refusals.fetch_add(1, SeqCst);
                return Some(Message::reply(400, "<Error><Code>ExpiredToken</Code></Error>"));
            }
            // So that one job outlasts its keys.
            std::thread::sleep(Duration::from_millis(if request.target().ends_with(".parquet") { 300 } else { 0 }));
            Some(request.pass_to_bucket(&place))
        });
        let issuer = self.clone();
        vending(rest, move |request| {
            assert_eq!(request.header("x-iceberg-access-delegation"), "vended-credentials");
            let mut expiries_ms = issuer.expiries_ms.lock().unwrap();
            let index = expiries_ms.len();
            expiries_ms.push(now_ms() + life_ms);
            let wrong = json!({"s3.access-key-id": "for-other-files", "s3.secret-access-key": "x"});
            let keys = json!({
                "s3.access-key-id": format!("vended-{index}"),
                "s3.secret-access-key": "vended-secret",
                "s3.session-token": format!("session-{index}"),
                "s3.session-token-expires-at-ms": tells_expiry.then(|| expiries_ms[index].to_string()),
            });
            json!({
                "config": with(wrong.clone(), json!({"s3.endpoint": endpoint})),
                "storage-credentials": [
                    {"prefix": "s3a://tailrace/warehouse", "config": keys},
                    {"prefix": "s3://tailrace/", "config": wrong},
                    {"prefix": "s3://tailrace/warehouse/another-table", "config": wrong},
                ],
            })
        })
    }
}

#[test]
fn the_real_catalogs_keys_reach_its_bucket() {
    let Some((rest, place)) = Rest::at("ICEBERG_REST_VENDING_URL").zip(Place::shared()) else { return };
    let table = with(rest.table(), json!({"s3": {"endpoint": place.options()["endpoint"]}}));
    let lake = Lake::new(table.clone());
    lake.load(0..3);
    lake.load(3..6);
    assert_eq!(lake.read(table.clone()), numbers(0..6));
    assert_eq!(read_by_pyiceberg(&table), numbers(0..6));
}

#[test]
fn keys_are_renewed_before_they_expire_or_else_when_they_are_refused() {
    for tells_expiry in [true, false] {
        let Some((rest, place)) = Rest::at("ICEBERG_REST_S3_URL").zip(Place::shared()) else { return };
        let issuer = Arc::new(Issuer::default());
        let table = issuer.table(&rest, &place, 4000, tells_expiry);
        let lake = Lake::new(json!({}));
        lake.write_to(
            with(table, json!({"commit_interval": "500ms", "commit_timeout": "2m"})),
            json!({"max_rate": 10}),
        );
        lake.add(0..70);
        // The service would fail a request with any of these.
        let own = [("AWS_ACCESS_KEY_ID", "own"), ("AWS_SECRET_ACCESS_KEY", "own"), ("AWS_SESSION_TOKEN", "own")];
        let (_, log) = exits(0, lake.command("run p.yaml").envs(own));
        assert!(!log.contains("trying again"), "{log}");
        assert_eq!(issuer.refusals.load(SeqCst) == 0, tells_expiry);
        assert_eq!(read_by_pyiceberg(&with(rest.table(), json!({"s3": place.options()}))), numbers(0..70));
    }
}

#[test]
fn the_users_own_keys_never_go_to_an_endpoint_that_only_the_catalog_names() {
    let Some((rest, place)) = Rest::at("ICEBERG_REST_S3_URL").zip(Place::shared()) else { return };
    let visits = Arc::new(AtomicUsize::new(0));
    let counted = visits.clone();
    let endpoint = serve(move |_| Some(Message::reply(403, counted.fetch_add(1, SeqCst))));
    let named = endpoint.clone();
    let table = vending(&rest, move |_| json!({"config": {"s3.endpoint": named}}));

    let lake = Lake::new(table.clone());
    lake.add(0..3);
    let (_, said) =
        exits(1, lake.command("run p.yaml").envs([("AWS_ACCESS_KEY_ID", "own"), ("AWS_SECRET_ACCESS_KEY", "own")]));
    assert_has(&said, &[&endpoint, "set `s3.endpoint`"]);
    exits(0, place.admit(&mut lake.command("run p.yaml")));

    // Keys in the options go before the catalog's, which are then not asked for.
    let config = json!({"s3.endpoint": endpoint, "s3.access-key-id": "vended", "s3.secret-access-key": "vended"});
    let table = vending(&rest, move |request| {
        assert_eq!(request.header("x-iceberg-access-delegation"), "");
        json!({"config": config})
    });
    assert_eq!(lake.read(with(table, json!({"s3": place.options()}))), numbers(0..3));
    assert_eq!(visits.load(SeqCst), 0);
}
