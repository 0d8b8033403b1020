#![no_main]

use std::sync::LazyLock;

use serde_json::json;
use tailrace_fuzz::Sources;

static SOURCES: LazyLock<Sources> = LazyLock::new(|| {
    let units = json!({"t": "ns", "d": "ms", "s": "us"});
    let options = [
        json!({"format": {"type": "debezium", "key": "i"}}),
        json!({"format": "debezium"}),
        json!({"format": {"type": "debezium", "key": ["i", "n"], "decimals": "precise", "time_units": units}}),
    ];
    Sources::new(
        &options,
        json!({"l": "decimal(9,2)[]", "h": "map(text, date)", "j": "json", "o": {"s": "text not null"}}),
    )
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| SOURCES.check(input));
