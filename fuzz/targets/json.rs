#![no_main]

use std::sync::LazyLock;

use serde_json::json;
use tailrace_fuzz::Sources;

static SOURCES: LazyLock<Sources> = LazyLock::new(|| {
    let options = [
        json!({"format": "json"}),
        json!({"format": "json", "max_record_size": "64B"}),
        json!({"format": {"type": "json", "timestamp_format": "epoch_ms", "date_format": "%d/%m/%Y"}}),
        json!({"format": "json", "framing": "length_prefixed"}),
    ];
    Sources::new(&options, json!({"l": "bigint[]", "o": {"s": "text not null", "l": [{"t": "timestamp"}]}}))
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| SOURCES.check(input));
