//! The schema of a sink that is given none.
//!
//! Readers find a field by its number. So a column keeps the number that it has in the subject's last version, wherever
//! it now stands, and the number of a column that is gone is never given to another.

use std::collections::BTreeSet;
use std::ops::Range;

use arrow::datatypes::{DataType, Field, Fields};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use tailrace_core::PlanError;
use tailrace_core::convert::{canonical_type, item_of, pair_of};
use tailrace_core::database::ColumnInfo;
use tailrace_core::schema::type_name;

use super::Schema;
use crate::registry::Language;

/// The default name of the message.
pub(in crate::protobuf) const ROW: &str = "Row";
/// The numbers that Protobuf keeps for itself.
const FORBIDDEN: Range<u32> = 19_000..20_000;

impl Schema {
    /// A message of these columns, which follows the version `before`. `name` may begin with a package.
    pub fn derive(columns: &Fields, name: &str, before: Option<&MessageDescriptor>) -> Result<Self, PlanError> {
        if !name.split('.').all(is_identifier) {
            return Err(PlanError::new(format_args!("`{name}` cannot be the name of a message")).at("message"));
        }
        let (package, name) = name.rsplit_once('.').unwrap_or(("", name));
        let (mut lines, mut imports) = (vec!["syntax = \"proto3\";".to_owned()], BTreeSet::new());
        let message = message(columns, name, before, &mut imports)?;
        lines.extend((!package.is_empty()).then(|| format!("package {package};")));
        lines.extend(imports.iter().map(|file| format!("import \"{file}.proto\";")));
        lines.extend(message);
        Self::from_registry(&(lines.join("\n") + "\n"), Vec::new())
            .map_err(|why| PlanError::new(format_args!("the columns make no Protobuf message: {why}")))
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn field_name(column: &str) -> String {
    column.replace(char::is_whitespace, "_")
}

/// The lines of a message's declaration.
fn message(
    columns: &Fields,
    name: &str,
    before: Option<&MessageDescriptor>,
    imports: &mut BTreeSet<&'static str>,
) -> Result<Vec<String>, PlanError> {
    let mut gone = BTreeSet::from_iter(before.iter().flat_map(|it| it.fields()).map(|field| field.number()));
    let mut reserved = Vec::from_iter(before.iter().flat_map(|it| it.reserved_ranges()));
    let (mut last, mut body, mut nested) = (gone.last().copied().unwrap_or(0), Vec::new(), Vec::new());
    for column in columns {
        let field = field_name(column.name());
        if !is_identifier(&field) {
            let error = PlanError::new(format_args!("`{}` cannot be the name of a Protobuf field", column.name()));
            return Err(error.hint("rename it with `as` in a query: a letter or `_`, and then also digits"));
        }
        let shape = Shape::of(column, imports)?;
        let former = ColumnInfo::of(column).former_names.into_iter().rev().filter(|it| columns.find(it).is_none());
        let mut names = std::iter::once(field.clone()).chain(former.map(|name| field_name(&name)));
        let earlier = names.find_map(|name| before?.get_field_by_name(&name));
        let earlier = earlier.filter(|earlier| shape.continues(earlier) && gone.remove(&earlier.number()));
        if earlier.is_none() {
            last += 1;
            while let Some(taken) = reserved.iter().chain([&FORBIDDEN]).find(|taken| taken.contains(&last)) {
                last = taken.end;
            }
        }
        let kind = match shape.value {
            Value::Named(kind) if kind.contains('.') => format!(".{kind}"),
            Value::Named(kind) => kind.to_owned(),
            Value::Nested(fields) => {
                let (name, before) = (format!("{field}_message"), earlier.as_ref().map(value_kind));
                nested.extend(message(fields, &name, before.as_ref().and_then(Kind::as_message), imports)?);
                name
            }
        };
        let is_scalar = matches!(shape.value, Value::Named(kind) if !kind.contains('.'));
        let kind = match shape.label {
            Label::Single if is_scalar && column.is_nullable() => format!("optional {kind}"),
            Label::Single => kind,
            Label::Repeated => format!("repeated {kind}"),
            Label::Map(key) => format!("map<{key}, {kind}>"),
        };
        body.push(format!("{kind} {field} = {};", earlier.map_or(last, |earlier| earlier.number())));
    }
    reserved.extend(gone.into_iter().map(|number| number..number + 1));
    reserved.sort_by_key(|numbers| numbers.start);
    body.extend(reserved.iter().map(|numbers| match numbers.len() {
        1 => format!("reserved {};", numbers.start),
        _ => format!("reserved {} to {};", numbers.start, numbers.end - 1),
    }));
    let body = body.into_iter().chain(nested).map(|line| format!("  {line}"));
    Ok([format!("message {name} {{")].into_iter().chain(body).chain(["}".to_owned()]).collect())
}

/// The type of a column's field.
struct Shape<'a> {
    label: Label,
    value: Value<'a>,
}

#[derive(Clone, Copy)]
enum Label {
    Single,
    Repeated,
    /// With the type of its keys.
    Map(&'static str),
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Named(&'static str),
    Nested(&'a Fields),
}

impl<'a> Shape<'a> {
    fn of(column: &'a Field, imports: &mut BTreeSet<&'static str>) -> Result<Self, PlanError> {
        let kind = column.data_type();
        let unfit = || {
            let message = format!("Protobuf has no type for `{}`, which is {}", column.name(), type_name(kind));
            PlanError::new(message).hint("cast it to a number, to text or to `json`")
        };
        let (label, value) = match (pair_of(kind), item_of(kind)) {
            (Some((key, value)), _) => match named(key.data_type()) {
                Some((key @ ("bool" | "int32" | "int64" | "string"), _)) => (Label::Map(key), value.data_type()),
                _ => return Err(unfit()),
            },
            (None, Some(item)) => (Label::Repeated, item.data_type()),
            (None, None) => (Label::Single, kind),
        };
        if let DataType::Struct(fields) = value {
            return Ok(Self { label, value: Value::Nested(fields) });
        }
        let (name, import) = named(value).ok_or_else(unfit)?;
        imports.extend(import);
        Ok(Self { label, value: Value::Named(name) })
    }

    /// Whether it reads what was written as `earlier`, and so may have its number.
    fn continues(&self, earlier: &FieldDescriptor) -> bool {
        let holds = |name: &str, kind: Kind| name == format!("{kind:?}") || (name, kind) == ("int64", Kind::Int32);
        let has_label = match (self.label, earlier.kind()) {
            (Label::Map(key), Kind::Message(entry)) if earlier.is_map() => {
                holds(key, entry.map_entry_key_field().kind())
            }
            (Label::Map(_), _) => false,
            (Label::Repeated, _) => earlier.is_list(),
            (Label::Single, _) => !earlier.is_list() && !earlier.is_map(),
        };
        has_label
            && match (self.value, value_kind(earlier)) {
                (Value::Named(name), kind) => holds(name, kind),
                (Value::Nested(_), kind) => kind.as_message().is_some(),
            }
    }
}

/// The type of a field, or of a map's values.
fn value_kind(field: &FieldDescriptor) -> Kind {
    match field.kind() {
        Kind::Message(entry) if field.is_map() => entry.map_entry_value_field().kind(),
        kind => kind,
    }
}

/// The type for single values of a column, and the file that declares it.
fn named(kind: &DataType) -> Option<(&'static str, Option<&'static str>)> {
    if let DataType::Time32(_) | DataType::Time64(_) = kind {
        return Some(("google.type.TimeOfDay", Some("google/type/timeofday")));
    }
    Some(match canonical_type(kind) {
        DataType::Boolean => ("bool", None),
        DataType::Int32 => ("int32", None),
        DataType::Int64 => ("int64", None),
        DataType::Float32 => ("float", None),
        DataType::Float64 => ("double", None),
        DataType::Binary => ("bytes", None),
        DataType::Decimal128(..) => ("string", None),
        DataType::Date32 => ("google.type.Date", Some("google/type/date")),
        DataType::Timestamp(..) => ("google.protobuf.Timestamp", Some("google/protobuf/timestamp")),
        _ if kind.is_string() || matches!(kind, DataType::Null | DataType::Dictionary(..)) => ("string", None),
        _ => return None,
    })
}
