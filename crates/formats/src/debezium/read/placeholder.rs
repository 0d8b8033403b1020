//! What Debezium sends for a large (TOAST) value that an update left alone. Each type has its own form of it.

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use serde_json::{Value, json};

pub(in crate::debezium) struct Placeholder {
    forms: Vec<Value>,
    /// The length of the shortest form's text, and twice that of the longest, which allows for white space.
    lengths: std::ops::RangeInclusive<usize>,
    /// The start of each form that is a string, by which nearly all other values are told at a glance.
    starts: Vec<String>,
}

impl Placeholder {
    pub fn new(text: &str) -> Self {
        let bytes = text.as_bytes();
        let (hex, map) = (String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))), json!({text: text}));
        let strings = [text.to_owned(), BASE64_STANDARD.encode(bytes), hex, name_uuid(bytes), map.to_string()];
        let mut forms = Vec::from_iter(strings.iter().flat_map(|form| [json!(form), json!([form])]));
        forms.extend([map, Value::from_iter(bytes.iter().map(|byte| *byte as i8))]);
        let lengths = || forms.iter().map(|form| form.to_string().len());
        let lengths = lengths().min().unwrap_or(0)..=2 * lengths().max().unwrap_or(0);
        // Writers differ in what they escape, so a start ends before anything that may be.
        let start =
            |form: &String| form.chars().take_while(|c| c.is_ascii_alphanumeric() || "_-{".contains(*c)).collect();
        Self { starts: strings.iter().map(start).collect(), forms, lengths }
    }

    #[inline]
    pub fn is(&self, json: &str) -> bool {
        self.lengths.contains(&json.len())
            && json.strip_prefix('"').is_none_or(|text| self.starts.iter().any(|start| text.starts_with(start)))
            && serde_json::from_str::<Value>(json).is_ok_and(|value| self.forms.contains(&value))
    }
}

/// Java's `UUID.nameUUIDFromBytes`, which gives the form for an array of UUIDs.
fn name_uuid(name: &[u8]) -> String {
    let mut bytes: [u8; 16] = Md5::digest(name).into();
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x30, bytes[8] & 0x3f | 0x80);
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
