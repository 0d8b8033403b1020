use std::io::Write;

use super::*;
use crate::running::Running;

/// Adds a row, and gives its score.
fn score(run: &mut Running) -> Value {
    let project = run.project();
    let written = || {
        let text = std::fs::read_to_string(project.path("out.jsonl")).unwrap_or_default();
        rows(text.rsplit_once('\n').unwrap_or_default().0)
    };
    writeln!(std::fs::File::options().append(true).open(project.path("in.jsonl")).unwrap(), "{{\"a\": 2}}").unwrap();
    let count = project.read("in.jsonl").lines().count();
    run.until("the row is scored", || written().len() == count);
    written()[count - 1]["v"].clone()
}

#[test]
fn a_new_file_is_picked_up_and_one_that_does_not_fit_leaves_the_old_model() {
    let Some(project) = with_model(WEIGHTED, "select m(a, 1) as v from t", &[json!({"a": 2})]) else { return };
    let replace = |graph: &str| {
        peer(&project, &["build", "next.onnx", graph]);
        std::fs::rename(project.path("next.onnx"), project.path("m.onnx")).unwrap();
    };
    let mut run = Running::start(&project, "run p.yaml --option sources.t.follow=true");
    assert_eq!(score(&mut run), 3.0);

    replace(&WEIGHTED.replace("0.5", "5.0"));
    run.says("loaded the new model");
    assert_eq!(score(&mut run), 12.0);

    let whole = std::fs::read(project.path("m.onnx")).unwrap();
    project.write("m.onnx", &whole[..whole.len() / 2]);
    run.says("not a whole ONNX model");
    replace(&WEIGHTED.replace("MatMul", "Unheard"));
    run.says("ONNX Runtime refuses");
    replace("m (float[N, 3] x) => (float[N, 3] y) { y = Identity(x) }");
    run.says("now has the signature (x: float[3])");
    assert_eq!(score(&mut run), 12.0);

    replace(WEIGHTED);
    run.until("it loads that", || project.read("stderr").matches("loaded the new model").count() == 2);
    assert_eq!(score(&mut run), 3.0);
    run.stop();
}
