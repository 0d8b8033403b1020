//! `--log-format json`, `--version` and completions.

use super::*;

#[test]
fn each_line_of_a_json_log_is_an_event() {
    let project = Project::new(
        "sources: {src: {type: file, path: in.csv, schema: {id: int, absent: text}}}\n\
         sinks: {out: {type: file, input: src, path: out.jsonl}}",
    );
    project.write("in.csv", "id\n1\nx\n");
    let events = rows(&project.exits(0, "run p.yaml --log-format json").stderr);
    assert_eq!(column(&events, "level"), json!(["WARN", "INFO", "WARN"]));
    assert!(events.iter().all(|event| event["timestamp"].as_str().unwrap().ends_with('Z')));
    assert_has(&column(&events, "message").to_string(), &["`absent`", "finished after", "1 record failed"]);
    assert_eq!(events[1]["operators"]["src"]["dead_lettered"], 1);

    let events = rows(&project.exits(2, "--log-format json check p.yaml --option sinks.out.pth=x").stderr);
    assert_eq!(column(&events, "level"), json!(["ERROR"]));
    assert_has(events[0]["message"].as_str().unwrap(), &["did you mean `path`?"]);
}

#[test]
fn a_secret_that_json_would_escape_is_masked_too() {
    let project = Project::new(
        "sources: {src: {type: exec, command: [sh, -c, 'echo \"it is $0\" >&2', '${PASSWORD}'], format: text}}\n\
         sinks: {out: {type: stdout, input: src}}",
    );
    let log = project.exits(0, r#"run p.yaml --log-format json --set PASSWORD=hun"ter2"#).stderr;
    assert_has(&column(&rows(&log), "message").to_string(), &["it is ***"]);
    assert!(!log.contains("ter2"), "{log}");
}

#[test]
fn the_version_is_the_crates() {
    assert_eq!(Project::new("").exits(0, "--version").stdout, format!("tailrace {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_shell_completes_commands_and_flags() {
    let project = Project::new("");
    project.write("script", project.exits(0, "completions bash").stdout);
    let complete = |words: &str| {
        let script = format!(
            "source ./script; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _tailrace tailrace ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[*]}}"
        );
        exits(0, Command::new("bash").args(["-c", &script]).current_dir(project.path(""))).stdout
    };
    assert_eq!(complete("tailrace dead"), "dead-letters\n");
    assert_eq!(complete("tailrace explain --mer"), "--mermaid\n");
    assert_has(&project.exits(0, "completions fish").stdout, &["complete -c tailrace", "replay"]);
}
