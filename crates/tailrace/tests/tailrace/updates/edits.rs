//! An edited pipeline never goes on with a wrong result.

use super::*;

const QUERY: &str = "select k, sum(n) as n from t where n > 0 group by k";

fn begun(file: &Value) -> Project {
    let project = Project::new(file.to_string());
    after(&project, [json!({"id": 1, "k": "a", "n": 1}), json!({"id": 2, "k": "a", "n": 5})]);
    project
}

#[test]
fn an_edit_that_could_change_a_result_says_what_to_reset_and_that_gives_the_right_one() {
    let mut file = over_table(QUERY);
    file["sources"]["other"] = json!({"type": "generate", "count": 3});
    file["sinks"]["apart"] = json!({"type": "file", "input": "other", "path": "apart.jsonl"});
    let project = begun(&file);
    file["processors"]["q"]["query"] = QUERY.replace("n > 0", "n > 2").into();
    project.write("p.yaml", file.to_string());
    let message = project.exits(2, "run p.yaml").stderr;
    let flags = message.split('`').find(|words| words.starts_with("--reset")).expect(&message);
    assert_eq!(flags, "--reset changes --reset log --reset out --reset q --reset t");
    assert_has(&project.exits(2, "run p.yaml --reset q").stderr, &["`q` starts anew"]);
    project.exits(0, &format!("run p.yaml {flags}"));
    assert_eq!(after(&project, [delete(1)]), [r#"["a",5]"#]);
    assert_eq!(written(&project, "apart").len(), 3);
}

#[test]
fn another_key_a_new_reader_and_a_query_that_becomes_updating_are_refused() {
    type Edit = fn(&mut Value);
    let edits: [(&str, Edit); 3] = [
        ("`t` was edited", |file| file["processors"]["t"]["key"] = "k".into()),
        ("`more` starts anew", |file| file["sinks"]["more"] = json!({"type": "file", "input": "q", "path": "m.jsonl"})),
        ("`plain` was edited", |file| file["processors"]["plain"]["query"] = "select distinct k from log".into()),
    ];
    for (why, edit) in edits {
        let mut file = over_table(QUERY);
        file["processors"]["plain"] = json!({"type": "sql", "query": "select k from log"});
        file["sinks"]["end"] = json!({"type": "blackhole", "input": "plain"});
        let project = begun(&file);
        edit(&mut file);
        project.write("p.yaml", file.to_string());
        assert_has(&project.exits(2, "run p.yaml").stderr, &[why, "`--fresh`"]);
    }
}

#[test]
fn a_reformatted_query_and_a_removed_sink_resume() {
    let mut file = over_table(QUERY);
    let project = begun(&file);
    file["processors"]["q"]["query"] = "SELECT k, sum(n) AS n -- of each kind\nFROM t WHERE n>0\nGROUP BY k".into();
    let changes = file["sinks"].as_object_mut().unwrap().remove("changes").unwrap();
    project.write("p.yaml", file.to_string());
    assert_eq!(after(&project, [delete(2)]), [r#"["a",1]"#]);
    // It has missed that delete.
    file["sinks"]["changes"] = changes;
    project.write("p.yaml", file.to_string());
    assert_has(&project.exits(2, "run p.yaml").stderr, &["`changes`", "`--fresh`"]);
}
