//! The pages of the manual that can be held to the binary.

#[cfg(all(feature = "elasticsearch", feature = "hive", feature = "http", feature = "kafka", feature = "mqtt"))]
#[cfg(all(feature = "iceberg", feature = "mysql", feature = "postgres", feature = "serial", feature = "voltdb"))]
#[cfg(all(feature = "registry", feature = "s3"))]
mod blocks;
mod links;
// Only builds with every connector use all of it.
#[allow(dead_code)]
pub mod pages;

use std::fs;

use super::*;

#[test]
#[cfg(all(feature = "elasticsearch", feature = "hive", feature = "http", feature = "kafka", feature = "mqtt"))]
#[cfg(all(feature = "iceberg", feature = "mysql", feature = "postgres", feature = "serial", feature = "voltdb"))]
fn the_reference_is_what_the_binary_prints() {
    let page = fs::read_to_string(in_repository("docs/reference.md")).unwrap();
    let printed = Project::new("").exits(0, "reference").stdout;
    let first = page.lines().zip(printed.lines()).find(|(old, new)| old != new);
    assert!(page == printed, "run `cargo run -- reference > docs/reference.md`; they first differ at {first:#?}");
}

#[test]
fn the_page_of_functions_is_what_the_binary_prints() {
    let page = fs::read_to_string(in_repository("docs/functions.md")).unwrap();
    let printed = Project::new("").exits(0, "describe function").stdout;
    let first = page.lines().zip(printed.lines()).find(|(old, new)| old != new);
    assert!(
        page == printed,
        "run `cargo run -- describe function > docs/functions.md`; they first differ at {first:#?}"
    );
}

#[test]
fn a_function_is_described_under_any_of_its_names() {
    let project = Project::new("");
    let printed = project.exits(0, "describe function SUBSTRING").stdout;
    assert!(printed.contains("substr(text, bigint, [bigint]) → text") && printed.contains("→ 'ell'"), "{printed}");
    assert!(project.exits(2, "describe function collect_list").stderr.contains("array_agg(value)"));
}

#[test]
fn the_page_of_commands_has_every_command_and_flag() {
    let (page, project) = (fs::read_to_string(in_repository("docs/commands.md")).unwrap(), Project::new(""));
    let mut waiting = vec![String::new()];
    while let Some(command) = waiting.pop() {
        let help = project.exits(0, &format!("{command}-h")).stdout;
        let listed = |heading: &str| help.split_once(heading).map_or("", |(_, rest)| rest).lines();
        let first_words = |heading| listed(heading).map_while(|line| line.split_whitespace().next());
        for name in first_words("Commands:\n").filter(|name| *name != "help") {
            assert!(page.contains(&format!("tailrace {command}{name}")), "docs/commands.md lacks `{command}{name}`");
            waiting.push(format!("{command}{name} "));
        }
        for flag in first_words("Options:\n").filter(|word| word.starts_with("--")) {
            assert!(page.contains(&format!("`{flag}")), "docs/commands.md lacks `{command}{flag}`");
        }
    }
}

/// Whether `text` is `pattern`, in which `…` stands for any part of a line, or for any lines if it is a line of its own.
fn fits(pattern: &str, text: &str) -> bool {
    let line = |line: &str| if line == "…" { "(?s:.*)".to_owned() } else { regex::escape(line).replace('…', ".*") };
    regex::Regex::new(&format!("^{}$", Vec::from_iter(pattern.lines().map(line)).join("\n"))).unwrap().is_match(text)
}

/// The lines of a diff that do not start with `other`, less their marks.
fn side(diff: &str, other: char) -> String {
    diff.split_inclusive('\n').filter(|line| !line.starts_with(other)).map(|line| &line[1..]).collect()
}

/// Does in `folder` what a page tells its reader to, and gives the number of commands.
///
/// A block marked `write=FILE`, `append=FILE` or `patch=FILE` is saved. In one marked `console`, each command after a `$`
/// is run, and must print what follows it, and fail just if that has an error.
pub fn follow(page: &str, folder: &Path) -> usize {
    let binaries = Path::new(env!("CARGO_BIN_EXE_tailrace")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut commands = 0;
    for pages::Block { marks, body, .. } in pages::blocks(page) {
        if let Some((how, name)) = marks.split_once('=') {
            let file = folder.join(name);
            let text = match how.split_once(' ').unwrap().1 {
                "append" => fs::read_to_string(&file).unwrap() + body,
                "patch" => fs::read_to_string(&file).unwrap().replace(&side(body, '+'), &side(body, '-')),
                _ => body.to_owned(),
            };
            fs::write(file, text).unwrap();
        }
        for step in format!("\n{body}").split("\n$ ").skip(1).filter(|_| marks == "console") {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("exec 2>&1; {command}")]).env("PATH", &path).current_dir(folder);
            let printed = exits(shown.contains("error: ").into(), &mut shell).stdout;
            assert!(fits(shown.trim_end(), printed.trim_end()), "$ {command}\n{printed}\nThe page has:\n{shown}");
            commands += 1;
        }
    }
    commands
}

#[test]
fn the_tutorial_and_the_guides_that_need_no_server_do_what_they_say() {
    for (page, least) in [("docs/tutorial.md", 10), ("docs/sensor-alerts.md", 2), ("docs/reports.md", 4)] {
        let commands = follow(&pages::read(page), tempfile::tempdir().unwrap().path());
        assert!(commands >= least, "only {commands} commands were found in {page}");
    }
}
