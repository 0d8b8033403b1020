//! A field's default as the bytes that a writer would have written, so that it is read like any other value.

use serde_json::Value;
use tailrace_core::schema::MAX_DEPTH;

use super::{Id, Kind, Member, Schema};
use crate::avro::binary::{put_long, put_sized};

impl Schema {
    /// `None` if the field has no default, or one that is not of its type.
    pub fn default_of(&self, member: &Member) -> Option<Vec<u8>> {
        self.encode_default(member.id, member.default.as_ref()?)
    }

    pub(super) fn encode_default(&self, id: Id, value: &Value) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        self.put(id, value, &mut out, MAX_DEPTH).map(|()| out)
    }

    pub(super) fn check_defaults(&self) -> Result<(), String> {
        for record in &self.types {
            if let Kind::Record(members) = &record.kind
                && let Some(bad) = members.iter().find(|one| one.default.is_some() && self.default_of(one).is_none())
            {
                let kind = self[bad.id].describe();
                return Err(format!(
                    "the default of `{}` in `{}` does not fit its type, {kind}",
                    bad.name, record.name
                ));
            }
        }
        Ok(())
    }

    fn put(&self, id: Id, value: &Value, out: &mut Vec<u8>, depth: usize) -> Option<()> {
        let depth = depth.checked_sub(1)?;
        let number = || match value.as_str() {
            Some(word @ ("NaN" | "Infinity" | "-Infinity")) => word.parse().ok(),
            _ => value.as_f64(),
        };
        let bytes = || value.as_str()?.chars().map(|c| u8::try_from(c).ok()).collect::<Option<Vec<u8>>>();
        match &self[id].kind {
            Kind::Null => value.as_null()?,
            Kind::Boolean => out.push(value.as_bool()?.into()),
            Kind::Int => put_long(out, i32::try_from(value.as_i64()?).ok()?.into()),
            Kind::Long => put_long(out, value.as_i64()?),
            Kind::Float => out.extend((number()? as f32).to_le_bytes()),
            Kind::Double => out.extend(number()?.to_le_bytes()),
            Kind::String => put_sized(out, value.as_str()?.as_bytes()),
            Kind::Bytes => put_sized(out, &bytes()?),
            Kind::Fixed(size) => out.extend(bytes().filter(|bytes| bytes.len() == *size)?),
            Kind::Enum { symbols, .. } => put_long(out, symbols.iter().position(|symbol| value == symbol)? as i64),
            Kind::Array(item) => {
                let items = value.as_array()?;
                put_long(out, items.len() as i64);
                items.iter().try_for_each(|value| self.put(*item, value, out, depth))?;
                out.extend((!items.is_empty()).then_some(0));
            }
            Kind::Map(item) => {
                let entries = value.as_object()?;
                put_long(out, entries.len() as i64);
                for (key, value) in entries {
                    put_sized(out, key.as_bytes());
                    self.put(*item, value, out, depth)?;
                }
                out.extend((!entries.is_empty()).then_some(0));
            }
            Kind::Union(branches) => {
                let start = out.len();
                branches.iter().enumerate().find_map(|(index, branch)| {
                    out.truncate(start);
                    put_long(out, index as i64);
                    self.put(*branch, value, out, depth)
                })?;
            }
            Kind::Record(members) => {
                let given = value.as_object()?;
                for member in members {
                    self.put(member.id, given.get(&member.name).or(member.default.as_ref())?, out, depth)?;
                }
            }
        }
        Some(())
    }
}
