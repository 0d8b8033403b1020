//! The pipeline and the commands that the README shows, on the example's data.

use std::fs;

use super::*;

/// All but its pipeline from PostgreSQL, which `postgres::lake` runs.
fn readme() -> String {
    let page = fs::read_to_string(in_repository("README.md")).unwrap();
    let sections = Vec::from_iter(page.split("\n## ").filter(|it| !it.starts_with("From PostgreSQL to Iceberg")));
    sections.join("\n## ")
}

fn block(page: &str, language: &str) -> String {
    let [block] = &Vec::from_iter(page.split(&format!("```{language}\n")).skip(1))[..] else {
        panic!("the README should have one block of {language}, for this test to try");
    };
    block.split_once("```").unwrap().0.to_owned()
}

fn copy_example(project: &Project, folder: &str) {
    fs::create_dir_all(project.path(folder)).unwrap();
    for name in ["pipeline.yaml", "quotes.csv"] {
        fs::copy(in_repository("examples/stocks").join(name), project.path(folder).join(name)).unwrap();
    }
}

/// The example has 31 quotes, of which one has no closing price.
#[track_caller]
fn assert_has_the_quotes(project: &Project, table: &str) {
    let query = format!("select symbol, change, year from '{table}/' where symbol in ('ACME', 'BOLT', 'CRUX', 'DYNE')");
    let quotes = rows(&exits(0, project.command("sql").arg(query)).stdout);
    assert_eq!(quotes.len(), 30);
    assert!(quotes.iter().any(|quote| quote["symbol"] == "ACME" && quote["change"].as_f64() == Some(-1.11)));
    assert!(["2023", "2024"].iter().all(|year| project.path(&format!("{table}/year={year}")).is_dir()));
}

#[test]
fn its_first_commands_make_the_table_and_list_the_quote_that_failed() {
    let (project, commands) = (Project::new(""), block(&readme(), "sh"));
    copy_example(&project, "examples/stocks");
    // The other commands run these tests and install the binary, which `scripts/check-install` tries.
    let commands = commands.lines().filter_map(|line| line.strip_prefix("cargo run -- ")?.split('#').next());
    let printed = Vec::from_iter(commands.map(|command| project.exits(0, command.trim()).stdout));
    assert_has_the_quotes(&project, "examples/stocks/out");
    let [letter] = &rows(&printed.concat())[..] else { panic!("one quote fails: {printed:?}") };
    assert_has(&letter.to_string(), &["DYNE", "halted"]);
}

#[test]
fn its_pipeline_passes_each_command_that_it_shows() {
    let (project, page) = (Project::new(""), readme());
    copy_example(&project, ".");
    project.write("quotes.yaml", block(&page, "yaml"));
    let commands = page.split("`tailrace ").skip(1).map(|rest| rest.split_once('`').unwrap().0);
    for command in commands.filter(|command| cfg!(feature = "watch") || !command.contains("--http")) {
        project.exits(0, &command.replace("9464", "0"));
    }
    assert_has_the_quotes(&project, "lake");
}

#[test]
fn its_report_follows_a_delete() {
    let project = crate::running::example("revenue");
    assert_eq!(manual::follow(&readme(), &project.path("")), 3);
}
