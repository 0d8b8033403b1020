#![no_main]

use std::sync::LazyLock;

use serde_json::json;
use tailrace_fuzz::Sources;

static SOURCES: LazyLock<Sources> = LazyLock::new(|| {
    let options = [
        json!({"format": "text"}),
        json!({"format": "text", "max_record_size": "16B"}),
        json!({"format": "bytes", "framing": "length_prefixed", "max_record_size": "16B"}),
        json!({"format": {"type": "regex", "preset": "combined"}}),
    ];
    Sources::new(&options, json!({}))
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| SOURCES.check(input));
