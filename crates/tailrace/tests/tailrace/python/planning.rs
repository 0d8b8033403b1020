//! What `check` knows of a function, with no Python.

use super::*;

const CODE: &str = "
from datetime import date
def slug(title: str, separator='-') -> str: ...
def counts(days: list[date]) -> dict[str, list[float | None]]: ...
def vague(n): ...
async def later(n) -> int: ...
";

fn check(status: i32, functions: Value, select: &str) -> String {
    let project = project(CODE, functions, &format!("select {select} from t"), &[json!({"n": 1, "s": "a"})]);
    let output = project.command("check p.yaml").env("PATH", "").env_remove("VIRTUAL_ENV").output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{said}");
    said
}

#[test]
fn the_result_type_follows_from_the_annotation() {
    assert_has(&check(0, json!({"counts": {}}), "counts([date '2024-01-01']) as c"), &["map(text, double[])"]);
}

#[test]
fn a_mistake_says_what_to_do() {
    let slug = json!({"slug": {}});
    for (functions, select, words) in [
        (&json!({"slag": {}}), "n", ["defines no function `slag`", "did you mean `slug`?"]),
        (&json!({"vague": {}}), "n", ["the type that `vague` returns is not known", "add `returns`"]),
        (&json!({"vague": {"returns": "txet"}}), "n", ["there is no type `txet`", "`text`?"]),
        (&json!({"later": {}}), "n", ["`later` is `async`", "asyncio.run"]),
        (&json!({"lower": {"name": "slug"}}), "n", ["`lower` cannot name a function", "SQL has a function"]),
        (&json!({"slug": {"path": "gone.py"}}), "n", ["cannot read `gone.py`", "No such file"]),
        (&slug, "slugg(s)", ["there is no function `slugg`", "did you mean `slug`?"]),
        (&slug, "slug(n)", ["takes text for `title`, not bigint", "cast the argument"]),
        (&slug, "slug()", ["is given no `title`", "it takes (title, separator)"]),
        (&slug, "slug(s, s, s)", ["too many arguments", "it takes (title, separator)"]),
        (&slug, "slug(s, seperator => s)", ["no parameter `seperator`", "`separator`?"]),
    ] {
        assert_has(&check(2, functions.clone(), select), &words);
    }
}

#[test]
fn its_options_are_described() {
    let described = Project::new("").exits(0, "describe function python").stdout;
    assert_has(&described, &["python function", "timeout: length of time, default `30s`"]);
}
