#![no_main]

use std::sync::LazyLock;

use serde_json::json;
use tailrace_fuzz::Sources;

static SOURCES: LazyLock<Sources> = LazyLock::new(|| {
    let multiline = json!({"start": r"^\d"});
    let regex = json!({"type": "regex", "pattern": r"^(?<at>\S+) (?<message>.*)$"});
    let options = [
        json!({"format": "logfmt"}),
        json!({"format": {"type": "logfmt", "timezone": "Europe/Berlin", "thousands": ".", "currency": ["€", "$"]}}),
        json!({"format": "container"}),
        json!({"format": "container", "multiline": multiline, "max_record_size": "128B"}),
        json!({"format": {"type": "syslog", "timezone": "Europe/Berlin"}}),
        json!({"format": "syslog", "multiline": multiline, "max_record_size": "64B"}),
        json!({"format": "text", "multiline": multiline, "max_record_size": "16B"}),
        json!({"format": regex, "multiline": multiline}),
    ];
    Sources::new(&options, json!({}))
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| SOURCES.check(input));
