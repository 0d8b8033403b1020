//! A delete cancels its insert, whatever the function would answer by then.

use super::*;

const CODE: &str = "
import os, random
def noise(n: int) -> int:
    if n == 3 and not os.path.exists('mended'): raise ValueError('not yet')
    return random.randrange(10**9)
def key(n: int) -> int: return n // 2
";

/// `query` reads `u`, the table of the changes in `t`.
fn updating(query: &str) -> Project {
    let project = project(CODE, json!({"noise": {}, "key": {}}), query, &changes("insert", 0..40));
    let mut pipeline: Value = serde_json::from_str(&project.read("p.yaml")).unwrap();
    pipeline["processors"]["u"] = json!({"type": "upsert", "input": "t", "key": "n", "op": "op"});
    project.write("p.yaml", pipeline.to_string());
    project
}

fn changes(op: &str, keys: std::ops::Range<i64>) -> Vec<Value> {
    keys.map(|n| json!({"op": op, "n": n})).collect()
}

fn delete(project: &Project, keys: std::ops::Range<i64>) -> Vec<Value> {
    project.write("in.jsonl", project.read("in.jsonl") + &lines(&changes("delete", keys)));
    project.exits(0, "run p.yaml --workers 3");
    rows(&project.read("out.jsonl"))
}

#[test]
fn a_value_or_a_failure_is_kept_with_its_row_across_runs() {
    let project = updating("select noise(n) as value, min(n) as n from u group by 1 order by 2");
    let before = results(&project);
    assert_eq!(column(&before, "n"), Value::from_iter((0..40).filter(|n| *n != 3)));
    project.write("mended", "");
    assert_eq!(delete(&project, 0..20), before[19..]);
    assert!(delete(&project, 20..40).is_empty());
    let [failure] = &failures(&project)[..] else { panic!("{:?}", failures(&project)) };
    assert_has(failure, &["ValueError: not yet"]);
}

#[test]
fn so_is_the_verdict_of_a_filter_and_the_value_for_a_group() {
    let project = updating(
        "select count(*) as groups, sum(value) as total from
         (select noise(10 + count(*)) as value from u where noise(n + 10) % 2 = 0 group by n % 5)",
    );
    assert_ne!(results(&project)[0]["groups"], 0);
    delete(&project, 0..25);
    assert_eq!(delete(&project, 25..40), [json!({"groups": 0, "total": null})]);
}

#[test]
fn it_can_be_the_key_of_a_join() {
    let project = updating("select count(*) as rows, count(b.n) as pairs from u a left join u b on key(a.n) = b.n");
    assert_eq!(results(&project), [json!({"rows": 40, "pairs": 40})]);
    assert_has(&project.exits(0, "explain p.yaml").stdout, &["left join on key(n) = n"]);
    assert_eq!(delete(&project, 0..10), [json!({"rows": 30, "pairs": 20})]);
}
