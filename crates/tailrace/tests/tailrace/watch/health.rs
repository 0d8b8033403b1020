//! `/healthz` and `/readyz`.

use super::*;

fn codes(run: &Watched) -> [u16; 3] {
    ["/livez", "/healthz", "/readyz"].map(|path| run.get(path).0)
}

#[cfg(feature = "http")]
#[test]
fn an_outage_names_its_operator_until_the_service_is_back() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

    let (runtime, answer) = (tokio::runtime::Runtime::new().unwrap(), Arc::new(AtomicU16::new(503)));
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let sink = format!("{{type: http, input: divide, url: 'http://app:hunter2@{}/'}}", listener.local_addr().unwrap());
    let code = answer.clone();
    let service = move |_: String| async move { axum::http::StatusCode::from_u16(code.load(Relaxed)).unwrap() };
    runtime.spawn(axum::serve(listener, axum::Router::new().fallback(service)).into_future());

    let mut run = Watched::start(&DIVIDING.replace("{type: file, input: divide, path: out.jsonl}", &sink));
    run.shows("/readyz", |health| health["status"] == "ok");
    run.feed("{\"n\": 1}\n");
    let health = run.shows("/healthz", |health| health["status"] == "failing");
    assert_eq!((codes(&run), &health["problems"][0]["operator"]), ([200, 503, 503], &json!("out")));
    assert!(health.to_string().contains("503") && !run.get("/status.json").1.contains("hunter2"));
    assert_has(&run.get("/metrics").1, &["tailrace_failing{pipeline=\"p\",operator=\"out\"} 1"]);
    answer.store(200, Relaxed);
    run.shows("/healthz", |health| *health == json!({"status": "ok", "problems": []}));
    assert_eq!(codes(&run), [200; 3]);
}

#[test]
fn it_is_not_ready_while_it_waits_to_find_its_columns() {
    let mut run = Watched::start(&DIVIDING.replace(", schema: {n: bigint}", ""));
    assert_eq!((codes(&run), &run.json("/readyz")["status"]), ([200, 200, 503], &json!("starting")));
    assert_eq!(run.json("/status.json")["run"], Value::Null);
    run.feed("{\"n\": 1}\n");
    run.until(|run| (codes(run) == [200; 3]).then_some(()));
}

#[test]
fn a_new_pipeline_whose_records_all_fail_has_a_warning() {
    let failing = "{type: sql, query: 'select 6 / (n - n) as q from src'}";
    let run = Watched::start(&format!(
        "{{sources: {{src: {{type: generate, max_rate: 200}}}}, processors: {{divide: {failing}}}, \
         sinks: {{out: {{type: file, input: divide, path: out.jsonl}}}}}}"
    ));
    let health = run.shows("/healthz", |health| health["status"] == "warning");
    assert_eq!((codes(&run), &health["problems"][0]["operator"]), ([200; 3], &json!("divide")));
    assert_has(&health.to_string(), &["first 100 records", "division by zero"]);
}

#[test]
fn a_table_that_cannot_be_refreshed_has_a_warning_until_it_can() {
    let table = "tables:\n  names: {type: file, path: names.csv, schema: {n: int}, refresh: 50ms}";
    let project = Project::new(DIVIDING.replace("from src", "from src join names using (n)") + table);
    project.write("names.csv", "n\n1\n");
    let run = Watched::start_in(project, "");
    run.shows("/readyz", |health| health["status"] == "ok");
    run.project.write("names.csv", "n\none\n");
    let health = run.shows("/healthz", |health| health.to_string().contains("names.csv:2"));
    assert_eq!((codes(&run), &health["problems"][0]["operator"]), ([200; 3], &json!("names")));
    run.project.write("names.csv", "n\n1\n2\n");
    run.shows("/status.json", |it| it["health"]["status"] == "ok" && it["run"]["tables"][0]["loaded"]["rows"] == 2);
}

#[test]
fn a_sink_that_hangs_with_no_error_is_named_and_a_stopping_run_is_not_ready() {
    let run = Watched::start(CLOGGED);
    let health = run.shows("/healthz", |health| health["problems"][0]["operator"] == "clogged");
    assert_has(&health.to_string(), &["nothing has been committed"]);
    // SAFETY: the child has not been waited for, so the id is still its own.
    assert_eq!(unsafe { libc::kill(run.child.id().cast_signed(), libc::SIGTERM) }, 0);
    run.shows("/readyz", |health| health["status"] == "stopping");
    assert_eq!(codes(&run), [200, 200, 503]);
}
