//! What is shown of a database that is followed.

use super::tab::Tab;
use super::*;
use crate::postgres::database::Database;

const SHOP: &str = "
    create table customers (id int primary key); insert into customers select generate_series(1, 3);
    create table orders (id int primary key); insert into orders select generate_series(1, 5);
    create table visits (page text)";

fn following(db: &Database) -> Watched {
    let pipeline = json!({
        "state": "state",
        "checkpoint": {"interval": "50ms"},
        "sources": {"shop": {"type": "postgres", "url": db.url, "mode": "cdc", "tables": ["public.*"]}},
        "processors": {"count": {"type": "sql", "query": "select count(*) as n from shop.orders"}},
        "sinks": {"all": {"type": "blackhole", "input": "shop"}, "one": {"type": "blackhole", "input": "count"}},
    });
    Watched::start(&pipeline.to_string())
}

/// Each table's name, phase, copied rows and changes.
fn tables(status: &Value) -> Value {
    let tables = status["run"]["operators"][0]["tables"].as_array().into_iter().flatten();
    tables.map(|it| json!([it["name"], it["phase"], it["copiedRows"], it["changes"]])).collect()
}

/// Each edge from the source, with its label and whether rows pass it.
fn edges(status: &Value) -> Value {
    let edges = status["run"]["edges"].as_array().into_iter().flatten().filter(|edge| edge["from"] == "shop");
    edges.map(|edge| json!([edge["to"], edge["stream"], edge["rate"].as_f64() > Some(0.0)])).collect()
}

#[test]
fn each_table_has_its_progress_and_the_source_the_log_that_it_holds() {
    let Some(db) = Database::new(SHOP) else { return };
    let run = following(&db);
    run.shows("/status.json", |status| tables(status)[1] == json!(["public.orders", "following", 5, 0]));
    db.run("update orders set id = id where id < 3");
    let expected = json!([
        ["public.customers", "following", 3, 0],
        ["public.orders", "following", 5, 2],
        ["public.visits", "skipped", 0, 0],
    ]);
    let has_log = |status: &Value| status["run"]["operators"][0]["retainedLogBytes"].is_u64();
    run.shows("/status.json", |status| tables(status) == expected && has_log(status));
    let labels = r#"pipeline="p",operator="shop""#;
    let lines = [
        format!("tailrace_source_table_info{{{labels},table=\"public.visits\",phase=\"skipped\"}} 1\n"),
        format!("tailrace_source_table_copied_rows{{{labels},table=\"public.customers\"}} 3\n"),
        format!("tailrace_source_table_changes_total{{{labels},table=\"public.orders\"}} 2\n"),
        format!("tailrace_source_retained_log_bytes{{{labels}}} "),
    ];
    assert_has(&run.get("/metrics").1, &lines.each_ref().map(String::as_str));
}

#[test]
fn tables_come_and_go_and_share_one_edge() {
    let Some(db) = Database::new(SHOP) else { return };
    let run = following(&db);
    run.shows("/status.json", |status| {
        edges(status) == json!([["count", "orders", false], ["all", "2 tables", false]])
    });
    db.run("drop table customers; create table refunds (id int primary key); create table stock (id int primary key)");
    let status = run.until(|run| {
        db.run("delete from stock; insert into stock values (1)");
        let expected = json!([["count", "orders", false], ["all", "3 tables", true]]);
        Some(run.json("/status.json")).filter(|status| edges(status) == expected)
    });
    let names = Value::from_iter(tables(&status).as_array().unwrap().iter().map(|table| table[0].clone()));
    assert_eq!(names, json!(["public.orders", "public.refunds", "public.stock", "public.visits"]));
}

#[test]
fn of_many_tables_the_page_lists_the_first_and_finds_the_rest() {
    let many = String::from_iter((0..120).map(|number| format!("create table t{number:03} (id int primary key);")));
    let Some(db) = Database::new(&format!("{many} {SHOP}")) else { return };
    let run = following(&db);
    let Some(mut tab) = Tab::open(&run, 1400) else { return };
    tab.says("1 skipped, 122 following");
    tab.says("23 more tables");
    tab.says("Log held");
    let names = "[...document.querySelectorAll('#source-tables .operator')].map((it) => it.textContent)";
    assert_eq!(tab.evaluate(&format!("[{names}.length, {names}[0]]")), json!([100, "public.visits"]));
    assert_eq!(tab.markup().matches(r#"<path class="edge"#).count(), 3);
    tab.evaluate(
        "it = document.getElementById('table-filter'); it.value = 'T119'; it.dispatchEvent(new Event('input'))",
    );
    assert_eq!(tab.evaluate(names), json!(["public.t119"]));
}
