#![no_main]

use std::sync::LazyLock;

use serde_json::json;
use tailrace_fuzz::Sources;

static SOURCES: LazyLock<Sources> = LazyLock::new(|| {
    let options = [
        json!({"format": "avro"}),
        json!({"format": "avro", "max_record_size": "64B"}),
        json!({"format": {"type": "avro", "schema": "seeds/avro/every-type.avsc"}, "framing": "length_prefixed"}),
    ];
    Sources::new(&options, json!({"l": "bigint[]", "o": {"s": "text"}}))
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| SOURCES.check(input));
