//! What is refused before the first row. None of it needs the runtime.

use super::*;

fn risk(options: Value, call: &str) -> Project {
    let input = [json!({"country": "DE", "amount": 1.5, "age": 3})];
    project(with(json!({"path": "risk.onnx"}), options), &format!("select {call} as v from t"), &input)
}

#[test]
fn a_call_that_does_not_fit_is_refused_with_what_the_model_takes() {
    let calls = [
        ("m(country, amount)", "input `age` has no argument"),
        ("m(country, amount, age, age)", "takes 1 value, not 2"),
        ("m(amount, country, age)", "`country` takes text, not double"),
        ("m(country, age, amount)", "`age` takes bigint, not double"),
        ("m(country, amount, years => age)", "no input `years`"),
        ("m(country, amount, age, age => 1)", "given twice"),
        ("m(country, amount, [age], [age])", "no input for argument 4"),
    ];
    for (call, words) in calls {
        let said = risk(json!({}), call).exits(2, "check p.yaml").stderr;
        assert_has(&said, &[words, "(country: text, amount: float, age: bigint)"]);
    }
}

#[test]
fn a_file_that_is_no_model_is_refused() {
    let refusal = |options| risk(options, "m(country, amount, age)").exits(2, "check p.yaml").stderr;
    assert_has(&refusal(json!({"path": "missing.onnx"})), &["cannot read", "missing.onnx"]);
    assert_has(&refusal(json!({"path": "train.py"})), &["not a whole ONNX model"]);
    assert_has(&refusal(json!({"output": "output_lable"})), &["did you mean `output_label`"]);
}

#[test]
fn a_missing_runtime_says_how_to_install_it() {
    let project = risk(json!({}), "m(country, amount, age)");
    assert!(
        Command::new("python3")
            .args(["-m", "venv", "--without-pip"])
            .arg(project.path("bare"))
            .status()
            .unwrap()
            .success()
    );
    let without_python = |arguments| {
        let output = project.command(arguments).env("PATH", "").env_remove("VIRTUAL_ENV").output().unwrap();
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    };
    assert_eq!(without_python("check p.yaml").0, Some(0));
    let (status, said) = without_python("run p.yaml");
    assert_eq!(status, Some(1));
    assert_has(&said, &["cannot be started", "pip install onnxruntime"]);
    let named = |runtime| project.exits(1, &format!("run p.yaml --option functions.m.runtime={runtime}")).stderr;
    assert_has(&named("bare"), &["bare/bin/python", "does not have it", "pip install onnxruntime"]);
    assert_has(&named("train.py"), &["cannot load ONNX Runtime from", "train.py"]);
    assert_has(&named("missing.so"), &["cannot load ONNX Runtime from", "missing.so"]);
}
