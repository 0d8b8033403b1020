//! The messages of `tailrace sql` advise its own flags, and the help is in whole sentences.

use super::*;

#[test]
fn no_message_advises_an_option_that_only_a_pipeline_file_has() {
    let project = Project::new("");
    project.write("notes", "a\n");
    project.write("text.jsonl", "not JSON\n");
    project.write("broken.parquet", "PAR1");
    project.write("latin.csv", b"name\nok\ncaf\xe9\n");
    project.write("long.jsonl", format!("{{\"n\": 1}}\n{}\n", json!({"n": 2, "text": "x".repeat(5000)})));
    project.write("words.jsonl", "{\"n\": \"add a `schema`\"}\n");
    project.write("late.csv", "ts\n2024-03-04T12:00:00Z\n2024-03-04T09:00:00Z\n");
    let cases: [(i32, &[&str], &str); 8] = [
        (2, &["select * from 'notes'"], "--format csv"),
        (1, &["select * from 'text.jsonl'"], "use `--schema`"),
        (1, &["select * from 'broken.parquet'"], "glob that leaves it out"),
        (1, &["select * from '/dev/null'", "--format", "csv"], "`from stdin`"),
        (0, &["select * from 'latin.csv'"], "`encoding` in `--format`"),
        (0, &["select n from 'long.jsonl'", "--max-record-size", "1KiB"], "`--max-record-size`"),
        (1, &["select n from 'long.jsonl'", "--schema", "{n: date}"], "Check the query"),
        (
            0,
            &[
                "select count(*) from tumble('late.csv', ts, interval '1 hour') group by window_start",
                "--max-delay",
                "1s",
            ],
            "a longer `--max-delay`",
        ),
    ];
    for (status, arguments, advice) in cases {
        let said = sql(&project, status, arguments).stderr;
        assert_has(&said, &[advice]);
        let options = ["`schema`", "`exclude`", "`on_error`", "`max_", "`format:", "source`", "the source"];
        assert!(!options.iter().any(|option| said.contains(option)), "{said}");
    }

    project.write("words.jsonl", format!("{{\"n\": 1}}\n{}", project.read("words.jsonl")));
    let said = sql(&project, 0, &["select * from 'words.jsonl'", "--schema", "{n: int}"]).stderr;
    assert_has(rows(said.lines().next().unwrap())[0]["payload"].as_str().unwrap(), &["add a `schema`"]);
}

#[test]
fn the_help_of_each_command_and_flag_ends_in_one_period() {
    let project = Project::new("");
    for command in ["run", "check", "sql", "test", "explain", "retire", "dead-letters list"] {
        let help = project.exits(0, &format!("{command} -h")).stdout;
        let texts = help.lines().filter(|line| !line.is_empty() && !line.ends_with(':') && !line.starts_with("Usage"));
        for line in texts.filter(|line| !line.contains("--help") && !line.contains("[default")) {
            let is_only_a_flag = !line.trim().contains("  ") && line.trim().starts_with(['-', '<']);
            assert!(is_only_a_flag || line.ends_with('.') && !line.ends_with(".."), "{command}: {line}");
        }
    }
}
