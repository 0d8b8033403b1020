//! A schema's JSON to its types.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::TimeUnit::{Microsecond, Millisecond, Nanosecond};
use serde_json::Value;
use tailrace_core::schema::MAX_DEPTH;

use super::{Extent, Id, Kind, Logical, Member, Schema, Type, defined_name, namespace_of, qualified};
use crate::values::excerpt;

const PRIMITIVES: [Kind; 8] =
    [Kind::Null, Kind::Boolean, Kind::Int, Kind::Long, Kind::Float, Kind::Double, Kind::Bytes, Kind::String];
/// Its branches are compared with each other.
const MAX_BRANCHES: usize = 1024;

/// Gives the definition of a type that a schema names and does not define.
pub(super) type Find<'a> = &'a mut dyn FnMut(&str) -> Result<Option<Value>, String>;

impl Schema {
    /// A schema that stands alone.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        Self::of_json(json(text)?, &mut |_| Ok(None))
    }

    pub(super) fn of_json(mut json: Value, find: Find<'_>) -> Result<Self, String> {
        let schema = Self { types: Vec::new(), extents: Vec::new(), root: 0, text: String::new() };
        let mut parser = Parser { schema, names: HashMap::new(), find, borrowing: false, depth: 0 };
        let root = parser.parse(&mut json, "")?;
        Ok(Self { root, text: json.to_string(), ..parser.schema })
    }
}

pub(super) fn json(text: &[u8]) -> Result<Value, String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(text);
    if malformed {
        return Err("it is not UTF-8 text".to_owned());
    }
    serde_json::from_str(&text).map_err(|error| format!("it is not JSON: {error}"))
}

struct Parser<'a> {
    schema: Schema,
    names: HashMap<String, Id>,
    find: Find<'a>,
    /// Whether a definition has come from elsewhere. Those may repeat what is known, as two files that share a type do.
    borrowing: bool,
    depth: usize,
}

impl Parser<'_> {
    /// Leaves `json` standing alone.
    fn parse(&mut self, json: &mut Value, namespace: &str) -> Result<Id, String> {
        if self.depth == MAX_DEPTH {
            return Err(format!("types may nest {MAX_DEPTH} deep at most"));
        }
        self.depth += 1;
        let id = match json {
            Value::String(_) => self.reference(json, namespace),
            Value::Array(branches) => self.union(branches, namespace),
            Value::Object(_) => self.object(json, namespace),
            other => Err(format!("`{}` is not a type", excerpt(other.to_string().as_bytes()))),
        };
        self.depth -= 1;
        id
    }

    fn add(&mut self, kind: Kind, json: &Value) -> Id {
        self.schema.extents.push(self.schema.extent_of(&kind));
        let (logical, aliases) = (logical(&kind, json), texts(&json["aliases"]));
        let connect = json["connect.name"].as_str().map(|name| (name.to_owned(), json["connect.parameters"].clone()));
        self.schema.types.push(Type { kind, name: String::new(), aliases, logical, connect: connect.map(Box::new) });
        self.schema.types.len() - 1
    }

    fn reference(&mut self, json: &mut Value, namespace: &str) -> Result<Id, String> {
        let name = json.as_str().unwrap_or_default().to_owned();
        if let Some(kind) = primitive(&name) {
            return Ok(self.add(kind, &Value::Null));
        }
        let meanings = [qualified(&name, namespace), name.clone()];
        if let Some(id) = meanings.iter().find_map(|meaning| self.names.get(meaning)) {
            return Ok(*id);
        }
        for meaning in &meanings {
            if let Some(definition) = (self.find)(meaning)? {
                *json = definition;
                let before = std::mem::replace(&mut self.borrowing, true);
                let id = self.parse(json, namespace);
                self.borrowing = before;
                return id;
            }
        }
        let known = PRIMITIVES.iter().map(|kind| kind.word()).chain(self.names.keys().map(String::as_str));
        let hint = tailrace_core::nearest(&name, known).map(|near| format!(": did you mean `{near}`?"));
        Err(format!("there is no type `{}`{}", excerpt(name.as_bytes()), hint.unwrap_or_default()))
    }

    fn union(&mut self, branches: &mut [Value], namespace: &str) -> Result<Id, String> {
        if branches.len() > MAX_BRANCHES {
            return Err(format!("a union may have {MAX_BRANCHES} branches at most"));
        }
        let ids = branches.iter_mut().map(|branch| self.parse(branch, namespace)).collect::<Result<Vec<_>, _>>()?;
        let mut seen = HashSet::new();
        for branch in ids.iter().map(|id| &self.schema[*id]) {
            if matches!(branch.kind, Kind::Union(_)) {
                return Err("a union cannot hold another".to_owned());
            }
            if !seen.insert((branch.kind.word(), &branch.name)) {
                return Err(format!("a union has {} twice", branch.describe()));
            }
        }
        Ok(self.add(Kind::Union(ids), &Value::Null))
    }

    fn object(&mut self, json: &mut Value, namespace: &str) -> Result<Id, String> {
        let kind = match json["type"].as_str() {
            Some("record" | "error" | "enum" | "fixed") => return self.definition(json, namespace),
            Some("array") => Kind::Array(self.parse(required(json, "items", "an array")?, namespace)?),
            Some("map") => Kind::Map(self.parse(required(json, "values", "a map")?, namespace)?),
            Some(name) if let Some(kind) = primitive(name) => kind,
            _ => {
                *json = required(json, "type", "a schema")?.take();
                return self.parse(json, namespace);
            }
        };
        Ok(self.add(kind, json))
    }

    fn definition(&mut self, json: &mut Value, namespace: &str) -> Result<Id, String> {
        let name = defined_name(json, namespace).ok_or("a record, an enum or a fixed needs a `name`")?;
        if let Some(id) = self.names.get(&name) {
            if !self.borrowing {
                return Err(format!("`{name}` is defined twice"));
            }
            *json = name.into();
            return Ok(*id);
        }
        let kind = match json["type"].as_str() {
            Some("fixed") => {
                let size = json["size"].as_u64().and_then(|size| usize::try_from(size).ok());
                Kind::Fixed(size.ok_or_else(|| format!("the fixed `{name}` needs a `size`"))?)
            }
            Some("enum") => enumeration(json).map_err(|reason| format!("the enum `{name}` {reason}"))?,
            _ => Kind::Record(Vec::new()),
        };
        let id = self.add(kind, json);
        self.schema.types[id].name = name.clone();
        self.names.insert(name.clone(), id);
        if matches!(self.schema[id].kind, Kind::Record(_)) {
            // Its fields may name it, and must not take it for a record with none.
            self.schema.extents[id] = Extent::Record(id);
            let record = Kind::Record(self.members(json, &name)?);
            self.schema.extents[id] = self.schema.extent_of(&record);
            self.schema.types[id].kind = record;
        }
        Ok(id)
    }

    fn members(&mut self, json: &mut Value, record: &str) -> Result<Vec<Member>, String> {
        let fields = json.get_mut("fields").and_then(Value::as_array_mut);
        let (mut members, mut seen) = (Vec::new(), HashSet::new());
        for field in fields.ok_or_else(|| format!("the record `{record}` needs a list of `fields`"))? {
            let name =
                field["name"].as_str().ok_or_else(|| format!("a field of `{record}` needs a `name`"))?.to_owned();
            if !seen.insert(name.clone()) {
                return Err(format!("the record `{record}` has the field `{name}` twice"));
            }
            let id = required(field, "type", "it").and_then(|kind| self.parse(kind, namespace_of(record)));
            let id = id.map_err(|reason| format!("the field `{name}`: {reason}"))?;
            members.push(Member {
                name,
                aliases: texts(&field["aliases"]),
                id,
                default: field.get("default").cloned(),
            });
        }
        Ok(members)
    }
}

fn primitive(name: &str) -> Option<Kind> {
    PRIMITIVES.into_iter().find(|kind| kind.word() == name)
}

fn required<'a>(json: &'a mut Value, key: &str, owner: &str) -> Result<&'a mut Value, String> {
    json.get_mut(key).ok_or_else(|| format!("{owner} needs `{key}`"))
}

fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(|text| text.as_str().map(str::to_owned)).collect()
}

fn enumeration(json: &Value) -> Result<Kind, &'static str> {
    let (symbols, default) = (texts(&json["symbols"]), json["default"].as_str().map(str::to_owned));
    if json["symbols"].as_array().is_none_or(|all| all.len() != HashSet::<&String>::from_iter(&symbols).len()) {
        return Err("needs a list of different `symbols`");
    }
    if default.as_ref().is_some_and(|default| !symbols.contains(default)) {
        return Err("has a `default` that is not among its symbols");
    }
    Ok(Kind::Enum { symbols, default })
}

/// One that is unknown or does not suit its type is ignored, as the specification says.
fn logical(kind: &Kind, json: &Value) -> Option<Logical> {
    let name = json["logicalType"].as_str()?;
    let number = |value: &Value| u32::try_from(value.as_u64().or_else(|| value.as_str()?.parse().ok())?).ok();
    Some(match (kind, name.strip_prefix("local-").filter(|rest| rest.starts_with("timestamp")).unwrap_or(name)) {
        (Kind::Bytes | Kind::Fixed(_), "decimal") => {
            let (precision, scale) = (number(&json["precision"])?, json.get("scale").map_or(Some(0), number)?);
            let digits = kind.size().map_or(f64::MAX, |size| (8.0 * size as f64 - 1.0) * std::f64::consts::LOG10_2);
            let is_valid = precision > 0 && scale <= precision && f64::from(precision) <= digits;
            is_valid.then_some(Logical::Decimal { precision, scale })?
        }
        (Kind::Bytes, "big-decimal") => Logical::BigDecimal,
        (Kind::String | Kind::Fixed(16), "uuid") => Logical::Uuid,
        (Kind::Int, "date") => Logical::Date,
        (Kind::Int, "time-millis") => Logical::Time(Millisecond),
        (Kind::Long, "time-micros") => Logical::Time(Microsecond),
        (Kind::Long, "timestamp-millis") => Logical::Timestamp(Millisecond),
        (Kind::Long, "timestamp-micros") => Logical::Timestamp(Microsecond),
        (Kind::Long, "timestamp-nanos") => Logical::Timestamp(Nanosecond),
        (Kind::Fixed(12), "duration") => Logical::Duration,
        _ => return None,
    })
}
