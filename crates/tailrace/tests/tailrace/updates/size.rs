//! State and work grow with what a query needs, and with what has changed.

use super::retention::state_bytes;
use super::*;

fn rows(count: i64) -> impl Iterator<Item = Value> {
    (0..count).map(|id| json!({"id": id, "k": "a", "n": id * 7919 % 1_000_003, "x": id}))
}

#[test]
fn an_append_only_input_keeps_one_value_for_max_and_three_rows_for_a_top_three() {
    for query in
        ["select k, max(n), arg_min(id, n), sum(x) from log group by k", "select id, n from log order by n limit 3"]
    {
        let project = Project::new(over_table(query).to_string());
        assert!(!after(&project, rows(30_000)).is_empty());
        assert!(state_bytes(&project, "q") < 1000, "{query}: {}", state_bytes(&project, "q"));
    }
}

#[test]
fn one_change_to_a_large_group_writes_a_few_pages() {
    for query in [
        "select k, min(n), count(distinct n) from t group by k",
        "select id from t order by n limit 10",
        "select max(previous) from (select lag(n) over (order by n) as previous from t)",
        "select count(*) from t where n > (select avg(n) from t)",
        "select count(*) from t join (select distinct k from t) using (k)",
    ] {
        let project = Project::new(over_table(query).to_string());
        let result = after(&project, rows(30_000));
        let before = state_bytes(&project, "q");
        after(&project, [delete(0)]);
        assert_eq!(after(&project, rows(1)), result);
        assert!(before > 300_000 && state_bytes(&project, "q") < before + 50_000, "{query}: {before}");
    }
}
