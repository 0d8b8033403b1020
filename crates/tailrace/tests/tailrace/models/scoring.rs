use super::*;

fn orders() -> Vec<Value> {
    let mut chance = fastrand::Rng::with_seed(1);
    let order = |_| {
        let country = chance.choice(["DE", "FR", "US", "unseen é"]);
        json!({"country": country, "amount": chance.f64() * 900.0, "age": chance.i64(0..1000)})
    };
    (0..1500).map(order).collect()
}

fn bits(probabilities: &Value) -> Vec<(String, u32)> {
    let bits = |(class, value): (&String, &Value)| (class.clone(), (value.as_f64().unwrap() as f32).to_bits());
    probabilities.as_object().unwrap().iter().map(bits).collect()
}

#[test]
fn exported_classifiers_give_the_very_scores_of_onnxruntime() {
    let models = [
        ("risk.onnx", "m(country, age => age, AMOUNT => amount)", ["output_label", "output_probability"]),
        ("tier.onnx", "m(amount, age)", ["label", "probabilities"]),
    ];
    for (path, call, [label, probabilities]) in models {
        let project = project(json!({"path": path}), &format!("select {call} as v from t"), &orders());
        let Some(theirs) = peer(&project, &["score", path]) else { return };
        let (theirs, ours) = (rows(&theirs), values(&project));
        assert_eq!(ours.as_array().unwrap().len(), 1500);
        for (ours, theirs) in ours.as_array().unwrap().iter().zip(&theirs) {
            assert_eq!(ours[label], theirs["label"]);
            // onnxruntime multiplies a single row by other code, which rounds differently.
            let expected = [bits(&theirs["in_batch"]), bits(&theirs["alone"])];
            assert!(expected.contains(&bits(&ours[probabilities])), "{ours} is not {theirs}");
        }
    }
}

#[test]
fn values_and_an_array_score_alike_and_a_null_gives_null() {
    let input = [json!({"a": 3, "b": 1.5}), json!({"a": null, "b": 1.0}), json!({"a": 1, "b": 1e-300})];
    let query = "select [m(a, b), m([a, b]), m(x => [cast(a as double), b]), m(2.0, true), m(null, 1)] as v from t";
    let Some(project) = with_model(WEIGHTED, query, &input) else { return };
    let expected = json!([[4.5, 4.5, 4.5, 3.0, null], [null, null, null, 3.0, null], [0.5, 0.5, 0.5, 3.0, null]]);
    assert_eq!(values(&project), expected);
}

#[test]
fn a_row_that_the_model_cannot_take_fails_alone() {
    let graph = "m (int32[N, 2] at) => (int64[N, 2] y) <int64[3] table = {10, 20, 30}> { y = Gather(table, at) }";
    let mut input = vec![json!({"at": [0, 2]}); 2000];
    let odd = [(5, json!([0, 3])), (6, json!([1])), (7, json!([1, null])), (1500, json!([0, 1_i64 << 40]))];
    odd.into_iter().for_each(|(row, at)| input[row] = json!({"at": at}));
    let Some(project) = with_model(graph, "select m(t.at) as v from t", &input) else { return };
    let mut expected = vec![json!([10, 30]); 1997];
    expected[5] = Value::Null;
    assert_eq!(values(&project), json!(expected));
    let letters = Vec::from_iter(dead_letters(&project).iter().map(|it| format!("{} {}", it["position"], it["error"])));
    assert_eq!(letters.len(), 3);
    assert_has(&letters[0], &["in.jsonl:6", "out of data bounds"]);
    assert_has(&letters[1], &["in.jsonl:7", "takes 2 values, not 1"]);
    assert_has(&letters[2], &["in.jsonl:1501", "input `at`", "1099511627776"]);
}

#[test]
fn inputs_of_a_dynamic_length_or_for_one_row_are_scored() {
    let input = [json!({"a": [1, 2]}), json!({"a": [3, 4]}), json!({"a": [5, 6, 7, 8]}), json!({"a": [9, 10]})];
    for shape in ["N, L, 2", "1, L, 2"] {
        let body = "<int64[1] axis = {1}> { y = ReduceSum<keepdims = 0>(x, axis) }";
        let graph = format!("m (double[{shape}] x) => (double[N, 2] y) {body}");
        let Some(project) = with_model(&graph, "select m(a) as v from t", &input) else { return };
        assert_eq!(values(&project), json!([[1.0, 2.0], [3.0, 4.0], [12.0, 14.0], [9.0, 10.0]]));
    }
}

#[test]
fn each_type_of_element_goes_in_and_comes_out() {
    let graph = "m (string[N, 2] s, bool[N] b, float16[N] h, uint8[N] u) => (string[N, 2] s2, bool[N] b2, float16[N] h2, uint64[N] u2)
                 { s2 = Identity(s)  b2 = Not(b)  h2 = Identity(h)  u2 = Cast<to = 13>(u) }";
    let input = [json!({"s": "é"}), json!({"s": "a\0b"})];
    let Some(project) = with_model(graph, "select m(s, '', true, 0.25, 200) as v from t", &input) else { return };
    assert_eq!(values(&project), json!([{"s2": ["é", ""], "b2": false, "h2": 0.25, "u2": 200}]));
    assert_has(&dead_letters(&project)[0].to_string(), &["the character 0"]);
}
