//! A stream gives the same records however its bytes arrive, and wherever a run stops.

use arrow::datatypes::SchemaRef;
use serde_json::{Value, json};
use tailrace_core::framing::{Mark, Reader};
use tailrace_core::host::Opaque;
use tailrace_core::{Chunk, Rejected};

use crate::stream::{columns, cut, frames, plan, reader};

/// Each record as `PLACE:BYTES`, or `PLACE!BYTES` if it was rejected.
fn records(chunks: &[Chunk]) -> Vec<String> {
    let mut records = Vec::new();
    for chunk in chunks {
        let good = frames(chunk).iter().enumerate().map(|(at, frame)| (chunk.places().get(at), ':', frame));
        records.extend(good.chain(chunk.inner().rejected.iter().map(|bad| (bad.place, '!', &bad.payload[..]))));
    }
    records.sort();
    records.iter().map(|(place, sign, bytes)| format!("{place}{sign}{}", String::from_utf8_lossy(bytes))).collect()
}

/// The records of `input`, once every read boundary and a restart at every mark have given the same.
#[track_caller]
pub fn steady_records(reader: &Reader, schema: Option<&SchemaRef>, input: &[u8]) -> Vec<String> {
    let expected = records(&cut(reader, schema, None, [input], 1000).unwrap().0);
    let shown = input.escape_ascii();
    for at in 0..=input.len() {
        let (chunks, _) = cut(reader, schema, None, [&input[..at], &input[at..]], 2).unwrap();
        assert_eq!(records(&chunks), expected, "`{shown}` cut at {at}");
    }
    let (chunks, mut marks) = cut(reader, schema, None, input.chunks(1), 1).unwrap();
    assert_eq!(records(&chunks), expected, "`{shown}` byte by byte");
    marks.dedup();
    for (given, mark) in marks {
        let mark: Mark = serde_json::from_str(&serde_json::to_string(&mark).unwrap()).unwrap();
        let (rest, _) = cut(reader, schema, Some(&mark), input[mark.offset() as usize..].chunks(7), 1000).unwrap();
        assert_eq!(records(&[&chunks[..given], &rest[..]].concat()), expected, "`{shown}` from {mark:?}");
    }
    expected
}

fn limited(format: &str, framing: &str, max_bytes: usize) -> Reader {
    plan(json!({"format": format, "framing": framing, "max_record_size": max_bytes})).unwrap()
}

fn prefixed(records: &[&str]) -> Vec<u8> {
    records.iter().flat_map(|record| [&(record.len() as u32).to_be_bytes(), record.as_bytes()].concat()).collect()
}

fn csv_records(reader: &Reader, input: &str) -> Vec<String> {
    steady_records(reader, Some(&columns(json!({"a": "text", "b": "text"}))), input.as_bytes())
}

#[test]
fn lines_end_at_lf_or_crlf_or_the_end() {
    let input = "\u{feff}one\r\n\ntwo\n\r\nlast".as_bytes();
    assert_eq!(steady_records(&reader(json!("text")), None, input), ["1:one", "2:", "3:two", "4:", "5:last"]);
    let regex = reader(json!({"type": "regex", "pattern": "(?<all>.*)"}));
    assert_eq!(steady_records(&regex, None, input), ["1:one", "3:two", "5:last"]);
}

#[test]
fn a_line_end_appended_later_makes_no_blank_line() {
    let text = reader(json!("text"));
    let (_, marks) = cut(&text, None, None, [&b"one"[..]], 10).unwrap();
    let mark = &marks.last().unwrap().1;
    let (chunks, _) = cut(&text, None, Some(mark), [&b"one\ntwo\n"[mark.offset() as usize..]], 10).unwrap();
    assert_eq!(records(&chunks), ["2:two"]);
}

#[test]
fn a_long_line_is_one_rejected_record() {
    let input = b"12345678\r\n123456789\nshort\nmuch, much too long\r\nend\nlong and unended";
    let expected = ["1:12345678", "2!123456789", "3:short", "4!much, much too long", "5:end", "6!long and unended"];
    assert_eq!(steady_records(&limited("text", "lines", 8), None, input), expected);
}

#[test]
fn a_long_record_is_not_held_and_only_its_beginning_is_kept() {
    for (format, beginning) in [("text", &b""[..]), ("csv", b"a\n")] {
        let schema = columns(json!({"a": "text"}));
        let mut framer = limited(format, "lines", 64).framer("in", Some(&schema), None).unwrap();
        framer.buffer().extend_from_slice(beginning);
        for _ in 0..10 {
            framer.buffer().extend_from_slice(&[b'x'; 10_000]);
            assert!(framer.next_chunk(10).unwrap().is_none() && framer.buffer().len() <= 64);
        }
        framer.buffer().extend_from_slice(b"\nnext\n");
        let chunk = framer.next_chunk(10).unwrap().unwrap();
        let [long] = &chunk.inner().rejected[..] else { panic!("{:?}", chunk.inner().rejected) };
        assert!(long.truncated && long.error.to_string().contains("max_record_size"));
        assert_eq!((long.payload.len(), frames(&chunk).get(0)), (Rejected::KEPT_BYTES, &b"next"[..]));
    }
}

#[test]
fn length_prefixes_carry_any_bytes() {
    let (bytes, input) = (limited("bytes", "length_prefixed", 8), prefixed(&["a\nb\r", "", "far too long", "end"]));
    assert_eq!(steady_records(&bytes, None, &input), ["1:a\nb\r", "2:", "3!far too long", "4:end"]);
}

#[test]
fn a_prefixed_record_cut_short_is_rejected() {
    let (bytes, input) = (limited("bytes", "length_prefixed", 8), prefixed(&["ok", "whole"]));
    assert_eq!(steady_records(&bytes, None, &input[..12]), ["1:ok", "2!wh"]);
    assert_eq!(steady_records(&bytes, None, &input[..8]), ["1:ok", "2!\0\0"]);
    assert_eq!(steady_records(&bytes, None, b"\xFF\xFF\xFF\xFFabc"), ["1!abc"]);
}

#[test]
fn utf16_is_known_by_its_mark() {
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let input: Vec<u8> = "\u{feff}Ærø\r\n😀\nਊ".encode_utf16().flat_map(to_bytes).collect();
        assert_eq!(steady_records(&reader(json!("text")), None, &input), ["1:Ærø", "2:😀", "3:ਊ"]);
    }
}

#[test]
fn malformed_utf16_fails_only_its_line() {
    let input: Vec<u8> = [0xFEFF, 0x61, 0x0A, 0xD800, 0x0A, 0x62].into_iter().flat_map(u16::to_le_bytes).collect();
    assert_eq!(steady_records(&reader(json!("text")), None, &input), ["1:a", "2!\u{FFFD}", "3:b"]);
}

#[test]
fn a_named_encoding_is_turned_into_utf8() {
    let latin = reader(json!({"type": "text", "encoding": "latin-1"}));
    assert_eq!(steady_records(&latin, None, b"\xC6r\xF8\n\xE9"), ["1:Ærø", "2:é"]);
}

#[test]
fn a_mark_of_the_first_release_is_read_and_a_newer_one_refused() {
    let layout = r#"{"version":1,"delimiter":";","header":["a","b"]}"#;
    let resume = |version: Value| {
        let mark = json!({"version": version, "offset": 4, "place": 2, "layout": layout, "state": {"after_cr": true}});
        cut(&reader(json!("csv")), None, Some(&serde_json::from_value(mark).unwrap()), [&b"\n1;2\r\n"[..]], 10)
    };
    assert_eq!(records(&resume(json!(1)).unwrap().0), ["2:1;2"]);
    assert!(resume(json!(3)).unwrap_err().to_string().contains("--fresh"));
}

#[test]
fn csv_counts_the_lines_within_quotes() {
    let input = "Title\r\n\r\na,b\r\n7,\"left, up\nright\"\r\n,\r\n\"x\r\n\"\"y\"\"\r\",5\" pipe\r8, \"9\n\" ";
    let expected = ["4:7,\"left, up\nright\"", "7:\"x\r\n\"\"y\"\"\r\",5\" pipe", "10:8, \"9\n\" "];
    assert_eq!(csv_records(&reader(json!("csv")), input), expected);
}

#[test]
fn an_unclosed_csv_quote_ends_with_its_line() {
    let input = "a,b\n1,\"open\n2,x\n3,\"y\"\n4,\"open\r\n5,z\n";
    assert_eq!(csv_records(&reader(json!("csv")), input), ["2:1,\"open", "3:2,x", "4:3,\"y\"", "5:4,\"open", "6:5,z"]);
}

#[test]
fn an_unclosed_csv_quote_does_not_hold_a_live_stream_for_ever() {
    let mut framer = limited("csv", "lines", 64).framer("in", Some(&columns(json!({"a": "text"}))), None).unwrap();
    framer.buffer().extend_from_slice(b"a\n\"open\n");
    assert!(framer.next_chunk(1).unwrap().is_none());
    framer.buffer().extend_from_slice(&vec![b'x'; 17 << 20]);
    assert_eq!(records(&[framer.next_chunk(1).unwrap().unwrap()]), ["2:\"open"]);
}

#[test]
fn the_lines_of_a_long_csv_row_are_no_rows() {
    let input = "a,b\n1,\"far too long\n2,decoy\n3,decoy\"\n4,x\n";
    assert_eq!(csv_records(&limited("csv", "lines", 8), input), ["2!1,\"far too long\n2,decoy\n3,decoy\"", "5:4,x"]);
}

#[test]
fn joined_csv_exports_are_cut_the_same_however_they_arrive() {
    let input = "\u{feff}a,b\r\n1,2\r\na,b\r\n3,4\r\n\u{feff}\"b\",\"a\"\r\n5,6\r\n\u{feff}7,8\r\n";
    assert_eq!(csv_records(&reader(json!("csv")), input), ["2:1,2", "4:3,4", "6:5,6", "7:7,8"]);
}

#[test]
fn csv_with_escapes_or_tabs_is_cut_the_same_however_it_arrives() {
    let mut random = fastrand::Rng::with_seed(3);
    let dialects = [json!({"escape": "\\"}), json!({"escape": "\\", "quote": "none"}), json!({})];
    for (round, mut format) in dialects.into_iter().cycle().take(90).enumerate() {
        (format["type"], format["delimiter"]) = (json!("csv"), json!("tab"));
        let body: String = (0..60).map(|_| *random.choice(b"\"\"\\\t\t\n\r x").unwrap() as char).collect();
        csv_records(
            &plan(json!({"format": format, "max_record_size": 3 + round % 40})).unwrap(),
            &format!("a\tb\n{body}"),
        );
    }
}

#[test]
fn any_csv_is_cut_the_same_however_it_arrives() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..150 {
        let body: String =
            (0..random.usize(..90)).map(|_| random.choice(b"\"\"\",,\n\r xy").unwrap()).map(|&b| b as char).collect();
        let reader = plan(json!({"format": {"type": "csv", "delimiter": ","}, "max_record_size": 3 + round % 40}));
        csv_records(&reader.unwrap(), &format!("a,b\n{body}"));
    }
}

/// What a second run gives, after the first has found `input` ending at `end`.
fn records_after(reader: &Reader, input: &[u8], end: usize) -> Vec<String> {
    let schema = columns(json!({"a": "text", "b": "text"}));
    let (_, marks) = cut(reader, Some(&schema), None, [&input[..end]], 10).unwrap();
    let mark: Mark = serde_json::from_value(json!(marks.last().unwrap().1)).unwrap();
    records(&cut(reader, Some(&schema), Some(&mark), input[mark.offset() as usize..].chunks(3), 10).unwrap().0)
}

#[test]
fn a_record_that_was_half_written_is_rejected_whole() {
    let cases = [
        (json!("text"), "one\ntw|o\nthree\n", &["2!two", "3:three"][..]),
        (json!({"type": "regex", "pattern": "(?<a>.)(?<b>.*)"}), "one\ntw|o\r\nthree", &["2!two", "3:three"]),
        (json!("csv"), "a,b\n1,10\n2,2|50\n3,30\n", &["3!2,250", "4:3,30"]),
        (json!("csv"), "a,b\n1,\"x\n|2,y\"\n3,z\n", &["2!1,\"x\n2,y\"", "4:3,z"]),
        (json!("csv"), "a,b\n1,2|\r\n3,4\n", &["3:3,4"]),
        (json!("csv"), "a,b|\n1,2\n", &["2:1,2"]),
        (json!("json"), "{}\n{\"b\":|{\"a\":1}}\n{}\n", &["2!{\"b\":{\"a\":1}}", "3:{}"]),
        (json!("json"), "[{},\n{\"b\":|{\"a\":1}},\n{}]", &["2!{\"b\":{\"a\":1}}", "3:{}"]),
        (json!("json"), "{\"a\":1}|\n{}\n", &["2:{}"]),
    ];
    for (format, input, expected) in cases {
        let end = input.find('|').unwrap();
        assert_eq!(records_after(&reader(format), input.replace('|', "").as_bytes(), end), expected, "{input}");
    }
    let utf16: Vec<u8> = "\u{feff}one\ntwo\nthree\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(records_after(&reader(json!("text")), &utf16, 14), ["2!two", "3:three"]);
    let (bytes, input) = (limited("bytes", "length_prefixed", 8), prefixed(&["ok", "whole", "end"]));
    assert_eq!(records_after(&bytes, &input, 12), ["2!whole", "3:end"]);
    assert_eq!(records_after(&bytes, &input, 8), ["2:whole", "3:end"]);
}

#[test]
fn the_rest_of_a_line_that_the_first_release_cut_is_rejected() {
    let mark = json!({"version": 1, "offset": 2, "place": 1, "state": {"unended": true}});
    let (text, mark) = (reader(json!("text")), serde_json::from_value(mark).unwrap());
    assert_eq!(records(&cut(&text, None, Some(&mark), [&b"e\ntwo\n"[..]], 10).unwrap().0), ["1!e", "2:two"]);
    assert_eq!(records(&cut(&text, None, Some(&mark), [&b"\ntwo\n"[..]], 10).unwrap().0), ["2:two"]);
}

#[test]
fn nuls_before_the_first_character_are_passed_over() {
    assert_eq!(steady_records(&reader(json!("text")), None, b"\0\0\0one\n\0two\n"), ["1:one", "2:\0two"]);
    assert_eq!(steady_records(&reader(json!("json")), None, b"\0\0\0{}\n"), ["1:{}"]);
    let utf16 = reader(json!({"type": "text", "encoding": "utf-16be"}));
    assert_eq!(steady_records(&utf16, None, b"\0\0\0\0\0a\0\n\0b"), ["1:a", "2:b"]);
    assert_eq!(steady_records(&limited("bytes", "lines", 8), None, b"\0a\n"), ["1:\0a"]);
}
