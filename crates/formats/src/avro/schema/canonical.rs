//! A schema less all that does not bear on its bytes: the specification's Parsing Canonical Form.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Id, Kind, Logical, Schema};

/// The polynomial of CRC-64-AVRO, and its first value.
const EMPTY: u64 = 0xc15d_213a_a4d7_a795;

impl Schema {
    /// What a single-object message names its schema by.
    pub fn fingerprint(&self) -> u64 {
        let text = self.reduced(self.root, false, &mut HashSet::new()).to_string();
        let shift = |sum: u64, _| (sum >> 1) ^ (EMPTY & (sum & 1).wrapping_neg());
        text.bytes().fold(EMPTY, |sum, byte| (0..8).fold(sum ^ u64::from(byte), shift))
    }

    /// All that a reader needs of a writer's schema. State holds one for each file, so it is short.
    pub fn layout(&self) -> String {
        self.reduced(self.root, true, &mut HashSet::new()).to_string()
    }

    fn reduced(&self, id: Id, with_meaning: bool, defined: &mut HashSet<Id>) -> Value {
        let (own, mut json) = (&self[id], json!({}));
        if !own.name.is_empty() {
            if !defined.insert(id) {
                return own.name.as_str().into();
            }
            json["name"] = own.name.as_str().into();
            if with_meaning && id != self.root && !own.name.contains('.') {
                json["namespace"] = "".into();
            }
        }
        json["type"] = own.kind.word().into();
        let logical = own.logical.filter(|_| with_meaning);
        let mut inner = |id: &Id| self.reduced(*id, with_meaning, defined);
        match &own.kind {
            Kind::Union(branches) => return branches.iter().map(inner).collect(),
            Kind::Record(members) => {
                let field = |member: &super::Member| json!({"name": member.name, "type": inner(&member.id)});
                json["fields"] = members.iter().map(field).collect();
            }
            Kind::Enum { symbols, .. } => json["symbols"] = symbols.as_slice().into(),
            Kind::Array(item) => json["items"] = inner(item),
            Kind::Map(value) => json["values"] = inner(value),
            Kind::Fixed(size) => json["size"] = (*size).into(),
            primitive if logical.is_none() => return primitive.word().into(),
            _ => {}
        }
        if let Some(logical) = logical {
            json["logicalType"] = logical.word().into();
        }
        if let Some(Logical::Decimal { precision, scale }) = logical {
            (json["precision"], json["scale"]) = (precision.into(), scale.into());
        }
        json
    }
}
