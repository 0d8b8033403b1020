use crate::project::{Project, assert_has, rows};

const GOOD: &str = "\
sources:
  src:
    type: generate
    count: 3
processors:
  odd:
    type: sql
    query: |
      select n -- señal
      from src
      where n % 2 = 1
sinks:
  out:
    type: stdout
    input: odd
";

const COUNTING: &str = "sources: {src: {use: numbers}}\nsinks: {out: {type: stdout, input: src}}\n";

fn refusal(pipeline: impl AsRef<[u8]>) -> String {
    let project = Project::new(pipeline);
    let message = project.exits(2, "run p.yaml").stderr;
    assert_eq!(project.entries(), 1);
    message
}

#[test]
fn a_mistake_is_shown_at_its_line_with_what_to_do() {
    let cases: &[(&str, &str, &[&str])] = &[
        ("count: 3", "cuont: 3", &["p.yaml:4:5", "did you mean `count`?"]),
        ("count: 3", "max_rat: 3", &["p.yaml:4:5", "`max_rate`"]),
        ("count: 3", "max_rate: 0", &["p.yaml:4:15", "more than 0"]),
        ("count: 3", "count: 3\n    count: 4", &["p.yaml:5:5", "written twice"]),
        ("count: 3", "count: ${NOT_SET}", &["p.yaml:4:12", "`NOT_SET` is not set"]),
        ("count: 3", "count: ${oops", &["p.yaml:4:12", "`$${`"]),
        ("count: 3", "schema: {n: int}", &["p.yaml:4:5", "takes no `schema`"]),
        ("count: 3", "on_error: {then: skipp}", &["p.yaml:4:22", "`skip`"]),
        ("count: 3", "use: nothing", &["p.yaml:4:10", "no component"]),
        ("where n %", "where nn %", &["p.yaml:11:13", "nn"]),
        ("from src", "from odd", &["p.yaml:10", "cycle"]),
        ("type: stdout", "tpye: stdout", &["p.yaml:14:5", "`type`"]),
        ("input: odd", "input: [odd, od]", &["p.yaml:15:18", "did you mean `odd`?"]),
        ("    input: odd\n", "", &["p.yaml:13", "`input` is missing"]),
        ("  out:", "  src:", &["p.yaml:13:3", "sources has that name"]),
        ("sinks:", "name: ../up\nsinks:", &["p.yaml:12:7", "cannot name"]),
        ("sinks:", "include: p.yaml\nsinks:", &["p.yaml:12:10", "cycle"]),
        ("sinks:", "---\nsinks:", &["p.yaml:12", "one YAML document"]),
        ("    count: 3", "\tcount: 3", &["tabs"]),
        ("type: stdout", "type: “stdout”", &["p.yaml:14:11", "curly quotes"]),
        ("    input: odd", "    \u{a0}input: odd", &["p.yaml:15", "no-break space"]),
    ];
    for (right, wrong, words) in cases {
        assert_has(&refusal(GOOD.replace(right, wrong)), words);
    }
}

#[test]
fn a_file_as_windows_saves_it_gives_the_same_rows() {
    let windows = format!("\u{feff}{}", GOOD.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [GOOD.as_bytes(), windows.as_bytes(), &utf16] {
        assert_eq!(Project::new(saved).exits(0, "run p.yaml").stdout, "{\"n\":1}\n");
    }
    assert_has(&refusal(b"name: a\n# caf\xe9\n"), &["p.yaml:2", "UTF-8"]);
}

#[test]
fn a_file_past_the_limits_is_refused() {
    let doubling = (1..60).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    assert_has(&refusal(format!("a0: &a0 x\n{}", doubling.collect::<String>())), &["expand to over"]);
    assert_has(&refusal(format!("a: {}{}", "[".repeat(100), "]".repeat(100))), &["nest 64 deep"]);
    assert_has(&refusal("#".repeat(5 << 20)), &["over the limit"]);
}

#[test]
fn set_outranks_properties_which_outrank_the_environment() {
    let project = Project::new(format!("include: common.yaml\n{COUNTING}"));
    project.write(
        "common.yaml",
        "components:\n  numbers: {type: generate, count: '${FROM_ENVIRONMENT:-1}'}\n  unused: {url: '${NOT_SET}'}",
    );
    project.write("p.properties", "\u{feff}FROM_ENVIRONMENT = 3\r\n");
    let count = |more: &str| rows(&project.exits(0, &format!("run p.yaml{more}")).stdout).len();
    assert_eq!(count(""), 2);
    assert_eq!(count(" --properties p.properties"), 3);
    assert_eq!(count(" --set FROM_ENVIRONMENT=4 --properties p.properties"), 4);
    assert_eq!(count(" --set FROM_ENVIRONMENT="), 1);
    assert_eq!(count(" --option components.numbers.count=5"), 5);
    assert_eq!(count(" --option sources.src.count=6"), 6);
    assert_has(&project.exits(2, "run p.yaml --option sources.src.count=x").stderr, &["--option", "whole number"]);
    assert_has(&project.exits(2, "run p.yaml --option sources.scr.count=1").stderr, &["did you mean `src`?"]);
}

#[test]
fn a_variable_adds_no_structure_and_text_keeps_its_spelling() {
    let project = Project::new(GOOD.replace("select n", "select '${A}' as a, '$${B}' as b"));
    assert_eq!(project.exits(0, "run p.yaml --set A=[${x}]").stdout, "{\"a\":\"[${x}]\",\"b\":\"${B}\"}\n");
    let project = Project::new(format!("state: 007\n{GOOD}"));
    project.exits(0, "run p.yaml");
    assert!(project.path("007").is_dir());
}

#[test]
fn anchors_merge_and_a_decimal_needs_no_quotes_between_braces() {
    let project = Project::new(
        "components: {base: &base {type: stdin, format: json}}\n\
         sources: {src: {<<: *base, schema: {a: decimal(10,2), b: decimal(9, 2) not null}}}\n\
         sinks: {out: {type: blackhole, input: src}}",
    );
    assert_has(&project.exits(0, "check p.yaml").stdout, &["decimal(10,2)", "decimal(9,2) not null"]);
}

#[test]
fn a_shown_line_holds_no_secret() {
    for line in [
        "password: hunter2",
        "pasword: hunter2",
        "api_key: 'hunter2",
        "count: {token: hunter2, other: 1}",
        "count: postgres://me:hunter2@db/x",
        "count: ${DB_PASSWORD:-hunter2}",
    ] {
        let message = refusal(GOOD.replace("count: 3", line));
        assert!(message.contains("p.yaml:") && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn an_ordinary_word_names_no_secret() {
    for name in ["then", "open", "select", "broken"] {
        assert_has(&refusal(GOOD.replace("count: 3", &format!("{name}: visible"))), &["visible"]);
    }
}

#[test]
fn two_operators_cannot_share_standard_input_or_a_file() {
    let sinks = "sinks: {x: {type: file, input: a, path: o.csv}, y: {type: file, input: b, path: ./o.csv}}";
    let sources = |options: &str| format!("sources: {{a: {{{options}}}, b: {{{options}}}}}\n{sinks}");
    assert_has(&refusal(sources("type: stdin, format: text")), &["`a` and `b` both use standard input"]);
    assert_has(&refusal(sources("type: generate")), &["`x` and `y` both use the file", "p.yaml:2"]);
}

#[test]
fn a_pipeline_cannot_read_its_own_output() {
    let pipeline = |source: &str, sink: &str| {
        format!(
            "sources: {{a: {{type: file, format: text, path: {source}}}}}\n\
             sinks: {{x: {{type: file, input: a, format: text, path: {sink}}}}}"
        )
    };
    for (source, sink) in [("a.txt", "a.txt"), ("'*.txt'", "./b.txt"), ("in/", "in/done/"), (".", "out/")] {
        assert_has(&refusal(pipeline(source, sink)), &["`a` would read what `x` writes"]);
    }
    for (source, sink) in [("'*.txt'", "out/b.txt"), ("in/", "in/_done/"), ("., exclude: out", "out/"), (".", "../o/")]
    {
        Project::new(pipeline(source, sink)).exits(0, "check p.yaml");
    }
}
