#![no_main]

use std::sync::LazyLock;

use serde_json::json;
use tailrace_fuzz::Sources;

static SOURCES: LazyLock<Sources> = LazyLock::new(|| {
    let format = json!({"type": "protobuf", "schema": "seeds/protobuf/every-type.proto"});
    let whole = json!({"type": "protobuf", "schema": "seeds/protobuf/every-type.proto", "delimited": false});
    let options = [
        json!({"format": format}),
        json!({"format": format, "max_record_size": "64B"}),
        json!({"format": format, "framing": "length_prefixed"}),
        json!({"format": whole}),
    ];
    Sources::new(&options, json!({"l": "bigint[]", "o": {"s": "text"}, "k": "json"}))
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| SOURCES.check(input));
