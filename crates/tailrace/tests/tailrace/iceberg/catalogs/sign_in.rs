//! Tokens, OAuth and TLS, in front of the real REST catalog, which asks for none of them.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;
use tailrace_servers::certificates;

use super::proxy::{Message, serve, serve_tls};
use super::rest::Rest;
use super::{Lake, numbers, read_by_pyiceberg};
use crate::project::assert_has;
use crate::running::with;

/// As a careless server does, it repeats what it was sent.
fn unauthorized(request: &Message) -> Option<Message> {
    Some(Message::error(401, "NotAuthorizedException", &format!("Unknown `{}`", request.header("authorization"))))
}

#[test]
fn a_token_is_sent_and_never_shown() {
    let Some(rest) = Rest::on_disk() else { return };
    let mut table = rest.behind(|request, url| match request.header("authorization") {
        "Bearer right-one" => Some(request.pass_to(url)),
        _ => unauthorized(&request),
    });
    assert_has(
        &Lake::new(table.clone()).exits(1, "run p.yaml"),
        &["NotAuthorizedException", "give `catalog` a `token`"],
    );

    table["catalog"]["token"] = "stale-one".into();
    let said = Lake::new(table.clone()).exits(1, "check p.yaml --connect");
    assert_has(&said, &["Unknown `Bearer ***`", "may have expired"]);

    table["catalog"]["token"] = "right-one\n".into();
    Lake::new(table).load(0..3);
    assert_eq!(read_by_pyiceberg(&rest.table()), numbers(0..3));
}

#[test]
fn an_oauth_token_is_renewed_before_it_expires_and_when_it_is_revoked() {
    let Some(rest) = Rest::on_disk() else { return };
    let life = Duration::from_secs(4);
    let (issued, refusals) = (Arc::new(Mutex::new(Vec::<Instant>::new())), Arc::new(AtomicUsize::new(0)));
    let (times, is_down) = (issued.clone(), AtomicBool::new(true));
    let token_url = serve(move |request| {
        assert_eq!(
            request.text(),
            "grant_type=client_credentials&client_id=etl&client_secret=s%26cret+%3D&scope=ROLE%3AALL"
        );
        if is_down.swap(false, SeqCst) {
            return Some(Message::reply(503, ""));
        }
        let mut times = times.lock().unwrap();
        times.push(Instant::now());
        Some(Message::reply(
            200,
            json!({"access_token": format!("issued-{}", times.len() - 1), "expires_in": life.as_secs()}),
        ))
    });
    let (times, refused, revoked) = (issued.clone(), refusals.clone(), Mutex::new(None));
    let mut table = rest.behind(move |request, url| {
        let index: usize = request.header("authorization").strip_prefix("Bearer issued-").unwrap().parse().unwrap();
        let is_revoked = request.adds_snapshot() && *revoked.lock().unwrap().get_or_insert(index) == index;
        let has_expired = times.lock().unwrap()[index].elapsed() > life;
        refused.fetch_add(usize::from(has_expired), SeqCst);
        if is_revoked || has_expired { unauthorized(&request) } else { Some(request.pass_to(url)) }
    });
    let client = json!({"client_id": "etl", "client_secret": "s&cret =", "scope": "ROLE:ALL", "token_url": token_url});
    table["catalog"] = with(table["catalog"].take(), client);
    let lake = Lake::new(json!({}));
    lake.write_to(with(table, json!({"commit_interval": "300ms"})), json!({"max_rate": 10}));
    let start = Instant::now();
    lake.load(0..60);
    assert!((3..=3 + start.elapsed().as_secs() as usize / 2).contains(&issued.lock().unwrap().len()));
    assert_eq!(refusals.load(SeqCst), 0);
    assert_eq!(read_by_pyiceberg(&rest.table()), numbers(0..60));
}

#[test]
fn the_catalogs_own_token_endpoint_is_the_default_and_its_refusal_hides_the_secret() {
    let Some(rest) = Rest::on_disk() else { return };
    let client = json!({"client_id": "etl", "client_secret": "hunter/2+2"});
    let mut table = rest.behind(|request, _| {
        assert_eq!(request.target(), "/v1/oauth/tokens");
        Some(Message::reply(401, json!({"error": "invalid_client", "error_description": request.text()})))
    });
    table["catalog"] = with(table["catalog"].take(), client);
    let said = Lake::new(table.clone()).exits(1, "run p.yaml");
    assert_has(&said, &["cannot get a token", "invalid_client", "scope=catalog", "check `client_id`"]);
    assert!(!said.contains("hunter"), "{said}");

    table["catalog"]["url"] = rest.url.into();
    Lake::new(table).load(0..1);
}

#[test]
fn credentials_go_to_no_server_that_only_the_catalog_names() {
    let Some(rest) = Rest::on_disk() else { return };
    let visits = Arc::new(AtomicUsize::new(0));
    let counted = visits.clone();
    let elsewhere = serve(move |_| Some(Message::reply(500, counted.fetch_add(1, SeqCst))));
    let client = json!({"client_id": "etl", "client_secret": "hunter-2"});

    let config = json!({"defaults": {}, "overrides": {"uri": elsewhere, "oauth2-server-uri": elsewhere}});
    let mut table = rest.behind(move |request, url| match request.target() {
        "/v1/config" => Some(Message::reply(200, &config)),
        "/v1/oauth/tokens" => Some(Message::reply(200, json!({"access_token": "brief", "expires_in": "0"}))),
        _ => Some(request.pass_to(url)),
    });
    table["catalog"] = with(table["catalog"].take(), client.clone());
    Lake::new(table).load(0..1);

    let mut table = rest.behind(move |_, _| {
        let mut redirect = Message::reply(307, "");
        redirect.headers.insert("location".into(), elsewhere.clone());
        Some(redirect)
    });
    table["catalog"] = with(table["catalog"].take(), client);
    assert_has(&Lake::new(table).exits(1, "run p.yaml"), &["status 307"]);
    assert_eq!(visits.load(SeqCst), 0);
}

#[test]
fn a_tables_own_token_goes_with_its_commits() {
    let Some(rest) = Rest::on_disk() else { return };
    let table = rest.behind(|request, url| {
        if request.adds_snapshot() && request.header("authorization") != "Bearer for-the-table" {
            return unauthorized(&request);
        }
        let mut reply = request.pass_to(url);
        if reply.json()["metadata"].is_object() && !request.text().contains("updates") {
            reply.body = with(reply.json(), json!({"config": {"token": "for-the-table"}})).to_string().into();
        }
        Some(reply)
    });
    let lake = Lake::new(table.clone());
    lake.load(0..2);
    lake.load(2..4);
    assert_eq!(lake.read(table), numbers(0..4));
}

#[test]
fn a_catalog_with_tls_is_trusted_only_by_its_authority() {
    let Some(rest) = Rest::on_disk() else { return };
    let (lake, mut table, url) = (Lake::new(json!({})), rest.table(), rest.url.clone());
    certificates::write(&lake.0.path("tls"));
    table["catalog"]["url"] = serve_tls(&lake.0.path("tls"), move |request| Some(request.pass_to(&url))).into();
    lake.write_to(table.clone(), json!({}));
    assert_has(&lake.exits(1, "run p.yaml"), &["TLS failed", "`tls.ca`"]);

    table["catalog"]["tls"] = json!({"ca": "tls/ca.pem"});
    lake.write_to(table, json!({}));
    lake.load(0..3);
    assert_eq!(lake.read(rest.table()), numbers(0..3));
}
