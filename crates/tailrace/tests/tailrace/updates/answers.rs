//! Answers that the random queries do not reach: other types, other spellings, and the order of a result.

use super::*;

fn table() -> [Value; 4] {
    [
        json!({"id": 1, "k": "a", "n": 10, "x": 0.5, "ts": "2024-03-04T10:00:10Z"}),
        json!({"id": 2, "k": "a", "n": 30, "x": -0.0, "ts": "2024-03-04T10:00:50Z"}),
        json!({"id": 3, "k": "b", "n": 20, "x": 0.0, "ts": "2024-03-04T10:01:30Z"}),
        json!({"id": 4, "n": 20, "x": 2.5, "ts": "2024-03-04T10:05:00Z"}),
    ]
}

/// Each expected result is PostgreSQL's, or DuckDB's where only that has the syntax.
#[test]
fn each_query_gives_a_databases_answer_in_its_order() {
    let cases = [
        ("select id from t order by k desc, n", json!([[4], [3], [1], [2]])),
        ("select id from t order by n desc fetch first 2 rows with ties", json!([[2], [3], [4]])),
        ("(select n from t) union (select id from t) order by 1 desc limit 2, 2", json!([[10], [4]])),
        ("select distinct x from t order by all", json!([[0.0], [0.5], [2.5]])),
        ("select distinct on (k) k, id from t order by k, n desc", json!([["a", 2], ["b", 3], [null, 4]])),
        ("select (select max(n) from t) as high, (select count(k) from t) as known", json!([[30, 3]])),
        ("select name from t natural join (values ('b', 'Bo')) v (k, name)", json!([["Bo"]])),
        ("select id from t where (k, n) in (select k, max(n) from t group by k) order by id", json!([[2], [3]])),
        ("select k from t group by k having sum(n) >= all (select sum(n) from t group by k)", json!([["a"]])),
        ("select id from t semi join t u on u.n = t.n and u.id <> t.id order by id", json!([[3], [4]])),
        ("select id from t anti join t u on u.n > t.n", json!([[2]])),
        (
            "select low, count(id) from generate_series(0, 20, 10) g (low) left join t on n = low group by 1 order by 1",
            json!([[0, 0], [10, 1], [20, 2]]),
        ),
        ("select count(*), count(id) from t full join range(3, 7) on id = range", json!([[6, 4]])),
        (
            "select mode(n), mode() within group (order by id desc), quantile_disc(k, 0.9), \
             percentile_disc(0.25) within group (order by n desc) from t",
            json!([[20, 4, "b", 30]]),
        ),
        ("select sum(n / (select min(n) from t)) from t", json!([[8]])),
        (
            "select k, sum(sum(n)) over (order by k) from t group by k order by k",
            json!([["a", 40], ["b", 60], [null, 80]]),
        ),
        (
            "select sum(n) over w, count(*) over (w range interval '1 minute' preceding) from t \
             window w as (order by ts) order by ts",
            json!([[10, 1], [40, 2], [60, 2], [80, 1]]),
        ),
        (
            "select minute(window_start), sum(n) from tumble(t, ts, interval '1 minute') group by window_start order by 1",
            json!([[0, 40], [1, 20], [5, 20]]),
        ),
        (
            "select array_agg(id order by n desc, id), arg_min(k, x), min([n, id]) from t",
            json!([[[2, 3, 4, 1], "a", [10, 1]]]),
        ),
        (
            "select avg(n * 1.5), percentile_cont(0.5) within group (order by x), bit_or(id) from t",
            json!([[30, 0.25, 7]]),
        ),
        ("select cast(avg(ts - timestamptz '2024-03-04 10:00') as text) from t", json!([["00:01:52.5"]])),
        (
            "select regr_slope(n, id), regr_intercept(n, id), regr_r2(n, id), var_pop(n) from t",
            json!([[2, 15, 0.1, 50]]),
        ),
    ];
    let mut file = over_table("select count(*) from t");
    for (number, (query, _)) in cases.iter().enumerate() {
        let name = format!("q{number}");
        file["processors"][&name] = json!({"type": "sql", "query": query});
        file["sinks"][format!("{name}-out")] = json!({"type": "file", "input": name, "path": format!("{name}.jsonl")});
    }
    let project = Project::new(file.to_string());
    // Each row has had other values, and one row has gone.
    after(&project, (1..=5).map(|id| json!({"id": id, "k": "z", "n": 99, "x": 1e300, "ts": "2030-01-01T00:00:00Z"})));
    after(&project, table().into_iter().chain([delete(5)]));
    let number = |value: &Value| value.as_f64().map_or_else(|| value.to_string(), |number| number.to_string());
    for (index, (query, expected)) in cases.iter().enumerate() {
        let rows = crate::project::rows(&project.read(&format!("q{index}.jsonl")));
        let got = Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.as_object().unwrap().values().map(number))));
        let expected =
            expected.as_array().unwrap().iter().map(|row| Vec::from_iter(row.as_array().unwrap().iter().map(number)));
        assert_eq!(got, Vec::from_iter(expected), "{query}");
    }
}

#[test]
fn a_sum_of_doubles_forgets_what_was_taken_away() {
    let project = Project::new(over_table("select sum(x * x * 1e0) as total from t").to_string());
    after(&project, [json!({"id": 1, "x": 0.5}), json!({"id": 2, "x": 1e150}), json!({"id": 3, "x": "Infinity"})]);
    assert_eq!(after(&project, [delete(2), delete(3)]), ["[0.25]"]);
}

#[test]
fn a_result_follows_a_table_that_changes_between_runs() {
    let mut file = over_table("select name, count(id) from t right join names using (k) group by name");
    file["tables"] = json!({"names": {"type": "file", "path": "names.csv"}});
    let project = Project::new(file.to_string());
    project.write("names.csv", "k,name\na,Ada\nc,Cy\n");
    assert_eq!(after(&project, table()), [r#"["Ada",2]"#, r#"["Cy",0]"#]);
    project.write("names.csv", "k,name\na,Abe\nb,Bo\n");
    assert_eq!(after(&project, [delete(1)]), [r#"["Abe",1]"#, r#"["Bo",1]"#]);
}

#[test]
fn a_changelog_has_nothing_that_cancels_and_no_insert_before_its_delete() {
    let project = Project::new(over_table("select k, n from t").to_string());
    after(&project, (0..50).map(|id| json!({"id": id, "k": "a", "n": id})));
    let before = project.read("changes.jsonl").len();
    let passing = [json!({"id": 99, "k": "z"}), delete(99)];
    after(&project, (0..50).map(|id| json!({"id": id, "k": if id < 20 { "b" } else { "a" }, "n": id})).chain(passing));
    let ops = Vec::from_iter(
        crate::project::rows(&project.read("changes.jsonl")[before..]).into_iter().map(|it| it["op"].clone()),
    );
    assert_eq!(ops, [["delete"; 20], ["insert"; 20]].concat());
}

#[test]
fn what_a_delete_could_not_cancel_is_refused() {
    for (query, why) in [
        ("select id, now() from t", "`now()` would have another value"),
        ("select k from (select k, count(*) as n from log group by k) where n > random()", "`random()` would have"),
        (
            "select count(*) from session(t, ts, interval '1 minute') group by window_start",
            "only `tumble`, `hop` and `cumulate`",
        ),
        ("select k, last_value(n) from t group by k", "needs an order"),
    ] {
        assert_has(&Project::new(over_table(query).to_string()).exits(2, "check p.yaml").stderr, &[why]);
    }
    Project::new(over_table("select k, max(now()) from log group by k").to_string()).exits(0, "check p.yaml");
}

#[test]
fn a_row_that_changes_in_one_function_keeps_its_values_in_the_others() {
    for other in ["lag(id) over w", "rank() over w", "count(*) over (w range 3 preceding)"] {
        let query = format!("select id, lead(id) over w, {other} from t window w as (order by n)");
        let row = |id: i64| json!({"id": id, "n": if id < 6 { 1 } else { 10 * id }});
        let [changed, whole] = [(); 2].map(|()| Project::new(over_table(&query).to_string()));
        after(&changed, (0..12).filter(|id| *id != 6).map(row));
        assert_eq!(after(&changed, [row(6)]), after(&whole, (0..12).map(row)), "{other}");
    }
}
