//! A row that fails is one dead letter, and counts in nothing.

use super::*;

fn errors(project: &Project) -> Vec<String> {
    dead_letters(project).iter().map(|letter| format!("{} {}", letter["error"], letter["payload"])).collect()
}

#[test]
fn a_pair_that_never_existed_cannot_fail() {
    // Each row's new value with the other's old one would divide by zero.
    let query = "select 100 / (a.n - b.n) from t a join t b on a.k = b.k where a.id < b.id";
    let project = Project::new(over_table(query).to_string());
    assert_eq!(after(&project, [json!({"id": 1, "k": "a", "n": 1}), json!({"id": 2, "k": "a", "n": 2})]), ["[-100]"]);
    assert_eq!(after(&project, [json!({"id": 1, "k": "a", "n": 2}), json!({"id": 2, "k": "a", "n": 1})]), ["[100]"]);
    assert_eq!(errors(&project), [""; 0]);
}

#[test]
fn a_sum_that_is_zero_or_too_large_only_within_an_epoch_fails_nothing() {
    let project = Project::new(over_table("select k, 100 // sum(n) from log group by k").to_string());
    let rows = [i64::MAX, i64::MAX, -i64::MAX, -i64::MAX, 5].map(|n| json!({"id": 1, "k": "a", "n": n}));
    assert_eq!(after(&project, rows), [r#"["a",20]"#]);
    assert_eq!(errors(&project), [""; 0]);
}

#[test]
fn a_group_that_fails_is_missing_until_it_passes_again() {
    let project = Project::new(over_table("select k, sum(n) from t group by k").to_string());
    assert_eq!(after(&project, [json!({"id": 1, "k": "a", "n": 1}), json!({"id": 2, "k": "b", "n": 2})]).len(), 2);
    assert_eq!(after(&project, [json!({"id": 3, "k": "a", "n": i64::MAX})]), [r#"["b",2]"#]);
    assert_eq!(after(&project, [delete(3)]), [r#"["a",1]"#, r#"["b",2]"#]);
    let [error] = &errors(&project)[..] else { panic!("{:?}", errors(&project)) };
    assert_has(error, &["`sum(n)`: overflow", r#"\"k\":\"a\""#]);
}

#[test]
fn a_subquery_with_two_rows_fails_the_row_around_it() {
    let project = Project::new(over_table("select id, (select n from t b where b.k = a.k) from t a").to_string());
    let rows = [("a", 1), ("a", 2), ("b", 3)].map(|(k, id)| json!({"id": id, "k": k, "n": id * 10}));
    assert_eq!(after(&project, rows), ["[3,30]"]);
    assert_eq!(after(&project, [delete(2)]), ["[1,10]", "[3,30]"]);
    assert_eq!(errors(&project).iter().filter(|error| error.contains("more than one row")).count(), 2);
    assert_eq!(errors(&project).len(), 2);
}

#[test]
fn an_upsert_with_no_key_or_an_unknown_op_changes_nothing_and_is_not_replayed_unasked() {
    let project = Project::new(over_table("select id, n from t").to_string());
    let rows =
        [json!({"id": 1, "n": 1}), json!({"n": 2}), json!({"op": "remove", "id": 1}), json!({"id": 1, "n": "x"})];
    assert_eq!(after(&project, rows), ["[1,1]"]);
    assert_has(&errors(&project).join("\n"), &["its key `id` is null", "its `op` is none of"]);
    let replayed = project.command("dead-letters replay p.yaml").output().unwrap();
    assert_has(&String::from_utf8_lossy(&replayed.stderr), &["3 of the dead letters cannot be replayed", "--force"]);
}
