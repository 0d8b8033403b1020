//! Mistakes that are found with no server.

use super::*;

#[test]
fn a_mistake_in_the_options_is_named_and_the_password_is_not() {
    let url = "mysql://user:secret@127.0.0.1:1/shop";
    let typed = json!({"mode": "cdc", "schema": {"id": "int"}});
    for (options, words) in [
        (json!({"url": "postgres://user:secret@127.0.0.1/shop"}), "not a MySQL URL"),
        (json!({"url": format!("{url}?sslmode=require")}), "`ssl-mode`"),
        (json!({"url": format!("{url}?ssl-mode=disabled"), "tls": {}}), "remove one of them"),
        (json!({"url": "mysql://user:secret@127.0.0.1:1"}), "names a database"),
        (json!({"table": "a.b.c"}), "not a table's name"),
        (json!({"table": null}), "`table` is missing"),
        (json!({"tables": "*"}), "not both"),
        (json!({"exclude": "a"}), "is for `tables`"),
        (json!({"until": "end"}), "is for `mode: cdc`"),
        (typed.clone(), "needs the table's `key`"),
        (with(typed, json!({"key": [], "snapshot": false})), "no key and no snapshot"),
    ] {
        let project = to_file(with(json!({"type": "mysql", "url": "${URL}", "table": "t"}), options));
        let source = serde_json::from_str::<Value>(&project.read("p.yaml")).unwrap()["sources"]["in"]["url"].clone();
        let own = source.as_str().unwrap();
        project.write("p.yaml", project.read("p.yaml").replace(own, "${URL}"));
        let output = project.command("check p.yaml").env("URL", own.replace("${URL}", url)).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && said.contains(words) && !said.contains("secret"), "{said}");
    }
}

#[test]
fn tables_that_would_share_a_name_are_refused() {
    let Some(db) = Database::new("create table a (id int); create table b (id int)") else { return };
    let project = copying(&db, until_end());
    project.write("p.yaml", project.read("p.yaml").replace("{table}", "one"));
    assert_has(&project.exits(2, "run p.yaml").stderr, &["would both be written", "{table}"]);
}
