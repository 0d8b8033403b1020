//! `tailrace sql` describes files and queries, and takes an input with no record.

use super::*;

fn project() -> Project {
    let project = Project::new("");
    project.write("parts.csv", "id,name,price\n1,bolt,0.5\n");
    project.write("nothing.jsonl", "");
    project.write("header.csv", "id,qty\n");
    project
}

#[test]
fn describe_takes_a_file_or_a_query_as_duckdb_does() {
    let project = project();
    let described = |statement: &str| sql(&project, 0, &[statement, "--output", "csv"]).stdout;
    let whole = "column_name,column_type,null\nid,bigint,YES\nname,text,YES\nprice,double,YES\n";
    let statements = [
        "describe 'parts.csv'",
        "DESCRIBE TABLE 'parts.csv';",
        "desc \"parts.csv\"",
        "describe parts.csv",
        "describe from 'parts.csv'",
        "\n-- what is in it?\ndescribe select * from 'part*.csv' limit 1",
    ];
    statements.into_iter().for_each(|statement| assert_eq!(described(statement), whole, "{statement}"));
    let grouped =
        rows(&sql(&project, 0, &["describe select name, count(*) as n from 'parts.csv' group by 1 order by 2"]).stdout);
    let columns = Vec::from_iter(grouped.iter().map(|row| format!("{} {}", row["column_name"], row["column_type"])));
    assert_eq!(columns, [r#""name" "text""#, r#""n" "bigint""#]);
    assert_has(&sql(&project, 2, &["describe select nme from 'parts.csv'"]).stderr, &["did you mean `name`?"]);
    assert_has(&sql(&project, 1, &["describe 'absent.csv'"]).stderr, &["no file matches"]);
}

#[test]
fn an_empty_input_gives_the_answer_over_no_rows() {
    let project = project();
    let answers = [
        ("select * from stdin", json!([])),
        ("describe 'nothing.jsonl'", json!([])),
        ("select count(*) as n from stdin", json!([{"n": 0}])),
        ("select count(*) as n, sum(qty) as total from 'header.csv' where id > 1", json!([{"n": 0, "total": null}])),
        ("select level, count(*) from 'nothing.jsonl' where text like 'a%' group by level order by 2", json!([])),
        ("select count(*) from tumble(stdin, ts, interval '1 minute') group by window_start", json!([])),
        ("select name, qty from 'parts.csv' left join 'header.csv' using (id)", json!([{"name": "bolt", "qty": null}])),
        ("select name from 'header.csv' join 'parts.csv' using (id)", json!([])),
    ];
    for (query, answer) in answers {
        let done = sql(&project, 0, &[query]);
        assert_eq!((Value::from(rows(&done.stdout)), &*done.stderr), (answer, ""), "{query}");
    }
    assert_has(&sql(&project, 0, &["select customer.id from stdin"]).stderr, &["the input is empty", "`--schema`"]);
    assert_has(&sql(&project, 2, &["select uper(name) from stdin"]).stderr, &["did you mean `upper`?"]);
}
