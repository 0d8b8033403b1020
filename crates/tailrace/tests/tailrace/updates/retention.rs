//! What `state_ttl`, `on_late: update` and `allowed_lateness` keep and forget.

use std::time::Duration;

use super::*;

/// The size of the runs that the state lists for a processor.
pub(super) fn state_bytes(project: &Project, processor: &str) -> u64 {
    let files = std::fs::read_dir(project.path(&format!("state/keyed/{processor}"))).into_iter().flatten();
    files.map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn a_forgotten_key_keeps_its_last_result_and_starts_again() {
    let mut file = over_table("select k, count(distinct id) as n from log group by k");
    file["processors"]["q"]["state_ttl"] = "1s".into();
    let project = Project::new(file.to_string());
    let rows = |k: &'static str, ids: std::ops::Range<i64>| ids.map(move |id| json!({"id": id, "k": k}));
    assert_eq!(after(&project, rows("a", 0..2).chain(rows("b", 0..20_000))), [r#"["a",2]"#, r#"["b",20000]"#]);
    std::thread::sleep(Duration::from_millis(1100));
    assert_eq!(after(&project, rows("a", 5..6)), [r#"["a",1]"#, r#"["b",20000]"#]);
    assert_eq!(after(&project, rows("b", 7..10)), [r#"["a",1]"#, r#"["b",3]"#]);
    assert_has(&project.read("changes.jsonl"), &[r#"{"op":"delete","k":"a","n":2}"#]);
}

fn windows(query: &str, lateness: Option<&str>) -> Project {
    let mut file = over_table(query);
    file["sources"]["log"] = timed("log", 1);
    file["processors"] =
        json!({"q": {"type": "sql", "query": query, "on_late": "update", "allowed_lateness": lateness}});
    Project::new(file.to_string())
}

#[test]
fn a_late_row_corrects_its_window_and_what_follows_it_until_the_allowed_lateness() {
    let query = "select epoch(window_start) // 1 as start, k, count(*) as n from tumble(log, ts, interval '10 seconds') \
                 group by window_start, k qualify row_number() over (partition by window_start order by n desc, k) = 1";
    let rows = |rows: &[(i64, &str)]| Vec::from_iter(rows.iter().map(|(ts, k)| json!({"ts": ts, "k": k})));
    let starts = |rows: Vec<String>| Vec::from_iter(rows.iter().map(|row| row.replace(".0", "")));
    let project = windows(query, Some("30s"));
    assert_eq!(starts(after(&project, rows(&[(1, "a"), (25, "a")]))), [r#"[0,"a",1]"#, r#"[20,"a",1]"#]);
    assert_eq!(starts(after(&project, rows(&[(2, "b"), (3, "b"), (45, "a")])))[0], r#"[0,"b",2]"#);
    assert_eq!(starts(after(&project, rows(&[(4, "b"), (21, "a")])))[..2], [r#"[0,"b",2]"#, r#"[20,"a",2]"#]);
    let [letter] = &dead_letters(&project)[..] else { panic!("{:?}", dead_letters(&project)) };
    assert_has(letter["error"].as_str().unwrap(), &["late"]);
}

#[test]
fn allowed_lateness_frees_the_state_of_old_windows() {
    let query = "select window_start, id, count(*) from tumble(log, ts, interval '10 seconds') group by all";
    let [kept, freed] = [None, Some("10s")].map(|lateness| {
        let project = windows(query, lateness);
        assert_eq!(after(&project, (0..5000).map(|id| json!({"id": id, "ts": id % 10 + id / 4000 * 10}))).len(), 5000);
        assert_eq!(after(&project, [json!({"id": 0, "ts": 1000})]).len(), 5001);
        state_bytes(&project, "q")
    });
    assert!(freed * 20 < kept, "{freed} of {kept} bytes are left");
}

#[test]
fn an_option_that_would_do_nothing_is_refused() {
    for (processor, option, value) in
        [("t", "state_ttl", "1h"), ("q", "on_late", "update"), ("q", "allowed_lateness", "1h")]
    {
        let mut file = over_table("select k, count(*) from t group by k");
        file["processors"][processor][option] = value.into();
        assert_has(&Project::new(file.to_string()).exits(2, "check p.yaml").stderr, &[option]);
    }
}
