//! Records of several lines, container logs and logfmt.

use serde_json::{Value, json};
use tailrace_core::framing::Reader;
use tailrace_core::host::Opaque;

use crate::framing::steady_records;
use crate::stream::{assert_failed, columns, frames, plan, read, reader};

fn joining(format: &str, max_bytes: usize) -> Reader {
    plan(json!({"format": format, "max_record_size": max_bytes, "multiline": {"start": r"^\d"}})).unwrap()
}

/// A CRI log of lines such as `0 o F text`: the second, the stream, the tag and the text.
fn cri(lines: &[&str]) -> String {
    let line = |line: &&str| {
        let stream = if &line[2..3] == "o" { "stdout" } else { "stderr" };
        format!("2024-03-04T09:30:0{}Z {stream} {}\n", &line[..1], &line[4..])
    };
    lines.iter().map(line).collect()
}

/// The messages of a container's log, and its failures.
fn messages(reader: &Reader, log: impl AsRef<[u8]>) -> (Vec<String>, Vec<String>) {
    let read = read(reader, &columns(json!({"message": "text"})), log).unwrap();
    (read.rows, read.failed)
}

#[test]
fn a_record_runs_from_one_start_to_the_next() {
    let input = b" early\n1\r\n a\r\n\n2\n3\n b";
    assert_eq!(steady_records(&joining("text", 100), None, input), ["1: early", "2:1\r\n a\r\n", "5:2", "6:3\n b"]);
}

#[test]
fn a_long_record_is_rejected_once_and_its_other_lines_are_skipped() {
    let input = b"1\n 34567\n2\n 345678\n a\n b\n3 is much too long\n c\n4\n";
    let expected = ["1:1\n 34567", "3!2\n 345678", "7!3 is much too long", "9:4"];
    assert_eq!(steady_records(&joining("text", 8), None, input), expected);
}

#[test]
fn an_endless_record_takes_no_more_memory_than_its_limits() {
    let (partial, continuation) = (cri(&["0 o P x"]), cri(&["0 o F x"]));
    for (format, first, further, most_bytes) in [
        ("text", "1\n", " a\n", 1000),
        ("text", "1\n", "aaa", 65 << 10),
        ("container", "", partial.as_str(), 1100),
        ("container", "", continuation.as_str(), 1100),
        ("container", partial.as_str(), "aaa", 1025 << 10),
    ] {
        let (mut framer, mut rejected) = (joining(format, 1000).framer("in", None, None).unwrap(), 0);
        framer.buffer().extend_from_slice(first.as_bytes());
        for _ in 0..12 {
            framer.buffer().extend_from_slice(further.repeat(100_000 / further.len()).as_bytes());
            while let Some(chunk) = framer.next_chunk(10).unwrap() {
                rejected += chunk.inner().rejected.len();
            }
            assert!(framer.buffer().len() <= most_bytes, "{format} holds {} bytes", framer.buffer().len());
        }
        assert_eq!(rejected, 1, "{format} with `{further}`");
    }
}

#[test]
fn a_quiet_input_ends_whole_lines_but_no_unfinished_one() {
    let log = cri(&["0 o F 1", "0 o P 2"]);
    for (format, input, expected) in [("text", "1\n a\n b", "1\n a"), ("container", &log, log.lines().next().unwrap())]
    {
        let mut framer = joining(format, 1000).framer("in", None, None).unwrap();
        framer.buffer().extend_from_slice(input.as_bytes());
        assert!(framer.next_chunk(10).unwrap().is_none() && framer.timeout().is_some());
        framer.flush();
        assert_eq!(Vec::from_iter(frames(&framer.next_chunk(10).unwrap().unwrap()).iter()), [expected.as_bytes()]);
        assert!(framer.next_chunk(10).unwrap().is_none() && framer.timeout().is_none());
    }
}

#[test]
fn a_start_is_sought_in_whole_lines_and_the_logs_times_end_a_quiet_stream() {
    let log = cri(&["0 e F 1", "0 o F 2", "0 e P ", "0 e F 3", "1 o F a", "1 e F b", "3 o F c", "3 e F d", "3 o P 4"]);
    assert_eq!(messages(&joining("container", 1000), log).0, ["1", "3\nb", "2\na\nc", "4", "d"]);
}

#[test]
fn a_container_line_may_be_cut_within_a_character_and_a_bad_one_fails_alone() {
    let head = b"2024-03-04T09:30:00+01:00 stdout ";
    let docker = br#"{"log":"\u003ctty\u003e\r\n","stream":"stdout","time":"2024-03-04T09:30:00Z"}"#;
    let log = [&head[..], b"P \xC3\nnoise\n", head, b"F \xA9\n", head, b"F\n", head, b"F \xFF\n", docker].concat();
    let (rows, failed) = messages(&reader(json!("container")), log);
    assert_eq!(rows, ["é", "", "<tty>"]);
    assert_failed(&failed, &[(2, "neither Docker's JSON nor CRI's"), (5, "not UTF-8")]);
}

#[test]
fn a_partial_line_that_the_other_stream_leaves_far_behind_is_taken_as_it_is() {
    let other = cri(&[&format!("0 e F {}", "x".repeat(900))]).repeat(1200);
    let limited = plan(json!({"format": "container", "max_record_size": 1000})).unwrap();
    let (rows, _) = messages(&limited, cri(&["0 o P a"]) + &other + &cri(&["0 o F b"]));
    assert_eq!(Vec::from_iter(rows.iter().filter(|row| row.len() == 1)), ["a", "b"]);
}

#[test]
fn random_container_logs_give_the_same_records_however_they_arrive_and_resume() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..12 {
        let lines = Vec::from_iter((0..12).map(|n| {
            let (stream, tag) = (random.choice(["o", "e"]).unwrap(), random.choice(["P", "F", "F", "?"]).unwrap());
            format!("{} {stream} {tag} {}", n / 3, random.choice(["1", "a", ""]).unwrap())
        }));
        let log = cri(&Vec::from_iter(lines.iter().map(String::as_str)));
        for reader in [joining("container", 100), plan(json!({"format": "container", "max_record_size": 70})).unwrap()]
        {
            assert!(!steady_records(&reader, None, log.as_bytes()).is_empty());
        }
    }
}

fn logfmt(schema: Value, input: &str) -> crate::stream::Read {
    read(&reader(json!("logfmt")), &columns(schema), input).unwrap()
}

#[test]
fn logfmt_values_have_the_escapes_of_json_and_of_go() {
    let input = r#"a="\"\\\u00e9\ud83d\ude00\U0001F600\xc3\xa9" b=x=1&y="2"
a="C:\dir"	  b=
  debug a=null b="null" other="ignored"
"#;
    let read = logfmt(json!({"a": "text", "b": "text", "debug": "boolean"}), input);
    assert_eq!(read.rows, ["\"\\é😀😀é|x=1&y=\"2\"|∅", "C:\\dir||∅", "∅|null|true"]);
}

#[test]
fn a_bad_logfmt_line_fails_alone() {
    let input = "n=\"1\nn=\"1\"x\njust words\n09:30 n=1\n=1\nn=1 n=2\nn=x\nn=\"\\ud83d\"\n \nn=1\n";
    let read = logfmt(json!({"n": "int"}), input);
    assert_eq!(read.rows, ["1"]);
    let reasons =
        ["no closing quote", "after its closing", "no `key=value`", "`09:30`", "`=1`", "`n`", "`x`", "escape"];
    assert_failed(&read.failed, &Vec::from_iter((1..).zip(reasons)));
}
