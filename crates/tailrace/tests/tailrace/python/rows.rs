//! Functions of rows.

use super::*;

#[test]
fn every_type_reaches_python_and_comes_back() {
    let values = [
        ("boolean", json!("boolean"), "true", json!(true), "True"),
        ("int", json!("int"), "-7", json!(-7), "-7"),
        ("bigint", json!("bigint"), "9223372036854775807", json!(i64::MAX), "9223372036854775807"),
        ("float", json!("float"), "1.5", json!(1.5), "1.5"),
        ("double", json!("double"), "0.1", json!(0.1), "0.1"),
        ("decimal(5,2)", json!("decimal(5,2)"), "-1.25", json!(-1.25), "Decimal('-1.25')"),
        ("text", json!("text"), "'é😀'", json!("é😀"), "'é😀'"),
        ("text", json!("text"), "''", json!(""), "''"),
        ("bytes", json!("bytes"), "'a'", json!("YQ=="), "b'a'"),
        ("date", json!("date"), "'1969-12-31'", json!("1969-12-31"), "datetime.date(1969, 12, 31)"),
        (
            "timestamp",
            json!("timestamp"),
            "'1960-01-02 03:04:05.000006'",
            json!("1960-01-02T03:04:05.000006Z"),
            "datetime.datetime(1960, 1, 2, 3, 4, 5, 6, tzinfo=datetime.timezone.utc)",
        ),
        ("json", json!("json"), r#"'{"a": [1, null]}'"#, json!({"a": [1, null]}), "{'a': [1, None]}"),
        ("text[]", json!("text[]"), "['a', null]", json!(["a", null]), "['a', None]"),
        ("", json!("map(text, bigint)"), "map(['k'], [1])", json!({"k": 1}), "{'k': 1}"),
        (
            "",
            json!({"x": ["bigint"], "y": "text"}),
            "{'x': [1], 'y': 'z'}",
            json!({"x": [1], "y": "z"}),
            "{'x': [1], 'y': 'z'}",
        ),
    ];
    let (mut functions, mut columns) = (json!({"shown": {}}), Vec::new());
    for (index, (kind, returns, literal, ..)) in values.iter().enumerate() {
        let value = if kind.is_empty() { (*literal).to_owned() } else { format!("cast({literal} as {kind})") };
        let value = format!("case when n <> 1 then {value} end");
        functions[format!("same{index}")] = json!({"name": "same", "returns": returns});
        columns.push(format!("same{index}({value}) as v{index}, shown({value}) as s{index}"));
    }
    let code = "def same(value: object): return value\ndef shown(value: object) -> str: return repr(value)";
    let rows = results(&project(code, functions, &format!("select {} from t", columns.join(", ")), &numbers(4)));
    for (index, (.., value, shown)) in values.iter().enumerate() {
        assert_eq!(column(&rows, &format!("v{index}")), json!([value, null, value, value]));
        assert_eq!(column(&rows, &format!("s{index}")), json!([shown, "None", shown, shown]));
    }
}

#[test]
fn a_null_gives_null_unless_the_annotation_allows_none() {
    let code = r#"
"""def strict(a: None) -> int: is only text."""
import typing
def strict(a: str, b: "int | None" = 1, *, c: typing.Optional[float] = None) -> str:  # def
    return f"{a}/{b}/{c}"
def seven() -> int: return 7
"#;
    let query = "select strict(s, n, c => 1.5) as full, STRICT(s) as short, seven() as seven from t";
    let input = [json!({"s": "a\0b", "n": 2}), json!({"s": null, "n": 2}), json!({"s": "", "n": null})];
    let rows = results(&project(code, json!({"strict": {}, "seven": {}}), query, &input));
    assert_eq!(column(&rows, "full"), json!(["a\0b/2/1.5", null, "/None/1.5"]));
    assert_eq!(column(&rows, "short"), json!(["a\0b/1/None", null, "/1/None"]));
    assert_eq!(column(&rows, "seven"), json!([7, 7, 7]));
}

#[test]
fn an_exception_or_a_wrong_type_fails_its_row_alone() {
    let code = "
import sys
def odd(n: int) -> int:
    if n == 1: raise ValueError('not this')
    if n == 3: sys.exit(4)
    if n == 9: next(iter([]))
    return {5: 'five', 6: 6.5, 7: 2**63, 8: None}.get(n, n)
";
    let project = project(code, json!({"odd": {}}), "select odd(n) as n from t", &numbers(10));
    assert_eq!(column(&results(&project), "n"), json!([0, 2, 4, null]));
    let expected = [
        r#""in.jsonl:2" column `n`: `odd`: ValueError: not this (udfs.py:4)"#,
        r#""in.jsonl:4" column `n`: `odd`: SystemExit: 4 (udfs.py:5)"#,
        r#""in.jsonl:6" column `n`: `odd`: it returned 'five', which does not fit bigint"#,
        r#""in.jsonl:7" column `n`: `odd`: it returned 6.5, which does not fit bigint"#,
        r#""in.jsonl:8" column `n`: `odd`: it returned 9223372036854775808, which does not fit bigint"#,
        r#""in.jsonl:10" column `n`: `odd`: StopIteration"#,
    ];
    assert_eq!(failures(&project), expected);
}

#[test]
fn a_row_is_seen_once_and_only_if_its_guard_lets_it_through() {
    let code = "
def seen(n: int) -> int:
    with open('seen', 'a') as file: file.write(f'{n}\\n')
    return 1 // (n % 50 != 2) * (n % 7)
";
    let query = "select n from t where case when n % 2 = 0 then 6 / seen(n) between 0 and 9 else true end";
    let project = project(code, json!({"seen": {}}), query, &numbers(500));
    let passes = |n: &i64| n % 2 == 1 || (n % 50 != 2 && n % 7 != 0);
    assert_eq!(column(&results(&project), "n"), Value::from_iter((0..500).filter(passes)));
    assert_eq!(failures(&project).len(), (0..500).filter(|n| !passes(n)).count());
    let mut seen = Vec::from_iter(project.read("seen").lines().map(|line| line.parse::<i64>().unwrap()));
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter((0..500).step_by(2)));
}

#[test]
fn only_an_exception_that_may_pass_is_tried_again() {
    let code = "
import os
def ask(n: int) -> int:
    if n and not os.path.exists(f'tried{n}'):
        open(f'tried{n}', 'w').close()
        raise [KeyError, ConnectionError][n - 1]
    return n
";
    let project = project(code, json!({"ask": {}}), "select ask(n) as n from t", &numbers(3));
    assert_eq!(column(&results(&project), "n"), json!([0, 2]));
}

#[test]
fn it_can_be_called_in_a_lambda_and_an_aggregate() {
    let query = "select sum(half(n)) as total, max(list_transform([n, 8], lambda x: half(x))[2]) as last from t";
    let code = "def half(n: int) -> int: return n // 2";
    let rows = results(&project(code, json!({"half": {}}), query, &numbers(6)));
    assert_eq!(rows, [json!({"total": 6, "last": 4})]);
}

#[test]
fn the_commands_test_and_sql_call_it() {
    let project =
        project("def half(n: int) -> float: return n / 2", json!({"half": {}}), "select half(n) as half from t", &[]);
    let case = json!({"tests": [{"name": "halves", "given": {"t": [{"n": 3}]}, "expect": {"out": [{"half": 1.5}]}}]});
    project.write("p.yaml", with(serde_json::from_str(&project.read("p.yaml")).unwrap(), case).to_string());
    assert_has(&project.exits(0, "test p.yaml").stderr, &["1 passed"]);

    project.write("in.jsonl", lines(&numbers(2)));
    let functions = "{half: {type: python, path: udfs.py}}";
    let mut command = project.command("sql --table numbers=in.jsonl --functions");
    let output = command.args([functions, "select half(numbers.n) as n from numbers"]).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), "{\"n\":0.0}\n{\"n\":0.5}\n");
}
