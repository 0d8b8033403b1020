//! Hive's names and types for columns, and back.

use arrow::datatypes::{DataType, Field, Fields};
use tailrace_core::convert::{canonical_type, item_of};
use tailrace_core::{PlanError, schema};

use super::catalog::{Column, MAX_NAME_LENGTH};

/// The column that a table gets for `field`.
pub(super) fn column_for(field: &Field) -> Result<Column, PlanError> {
    let name = hive_name(field, |c| !c.is_control() && !".:,`".contains(c))?;
    let kind = hive_type(field.data_type()).map_err(|mut error| {
        error.message = format!("in the column `{}`, {}", field.name(), error.message);
        error
    })?;
    Ok(Column { name, kind })
}

fn hive_name(field: &Field, is_allowed: impl Fn(char) -> bool) -> Result<String, PlanError> {
    let name = field.name().split_whitespace().collect::<Vec<_>>().join("_").to_lowercase();
    let why = match name.chars().find(|c| !is_allowed(*c)) {
        Some(letter) => format!("it has {letter:?} in it"),
        None if (1..=MAX_NAME_LENGTH).contains(&name.chars().count()) => return Ok(name),
        None => format!("a name has 1 to {MAX_NAME_LENGTH} characters"),
    };
    Err(PlanError::new(format_args!("Hive cannot take the name `{}`: {why}", field.name()))
        .hint("rename it in a query"))
}

pub(super) fn hive_type(kind: &DataType) -> Result<String, PlanError> {
    Ok(match kind {
        DataType::Dictionary(_, values) => hive_type(values)?,
        DataType::Struct(fields) => {
            let fields = fields.iter().map(|field| nested_field(field)).collect::<Result<Vec<_>, _>>()?;
            format!("struct<{}>", fields.join(","))
        }
        DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
            let pair = pair.iter().map(|field| hive_type(field.data_type())).collect::<Result<Vec<_>, _>>()?;
            format!("map<{}>", pair.join(","))
        }
        _ if let Some(item) = item_of(kind) => format!("array<{}>", hive_type(item.data_type())?),
        _ => match canonical_type(kind) {
            DataType::Utf8 | DataType::LargeUtf8 => "string".to_owned(),
            kind if kind == schema::timestamp_nanos() => {
                return Err(PlanError::new("`timestamp(9)` has nanoseconds, which a Hive table is not written with")
                    .hint("cast it to `timestamp` in a query, or to `text` to keep them"));
            }
            DataType::Binary => "binary".to_owned(),
            spelled_as_ours => schema::type_name(&spelled_as_ours),
        },
    })
}

/// A field of a struct. Its name becomes part of the type's text.
pub(super) fn nested_field(field: &Field) -> Result<String, PlanError> {
    Ok(format!("{}:{}", hive_name(field, |c| c.is_alphanumeric() || c == '_')?, hive_type(field.data_type())?))
}

/// How many characters a `varchar(n)` or a `char(n)` holds.
pub(super) fn max_length(kind: &str) -> Option<usize> {
    let kind = kind.to_lowercase().replace(' ', "");
    kind.strip_prefix("var").unwrap_or(&kind).strip_prefix("char(")?.strip_suffix(')')?.parse().ok()
}

/// The type in which values of Hive's type `kind` are written, if they can be.
pub(super) fn arrow_type(kind: &str) -> Option<DataType> {
    if max_length(kind).is_some() { Some(DataType::Utf8) } else { parse(&kind.to_lowercase(), 0) }
}

fn parse(kind: &str, depth: usize) -> Option<DataType> {
    let kind = kind.trim();
    let Some((outer, inner)) = kind.strip_suffix('>').and_then(|kind| kind.split_once('<')) else {
        return parse_primitive(kind);
    };
    let field = |name: &str, kind: &str, is_nullable: bool| {
        let kind = (depth < schema::MAX_DEPTH).then(|| parse(kind, depth + 1))??;
        Some(Field::new(name, kind, is_nullable))
    };
    Some(match (outer.trim(), &arguments(inner)[..]) {
        ("array", [item]) => DataType::List(field("item", item, true)?.into()),
        ("map", [key, value]) => {
            let pair = Fields::from(vec![field("key", key, false)?, field("value", value, true)?]);
            DataType::Map(Field::new("entries", DataType::Struct(pair), false).into(), false)
        }
        ("struct", fields) => {
            let named = |text: &&str| text.split_once(':').and_then(|(name, kind)| field(name.trim(), kind, true));
            DataType::Struct(fields.iter().map(named).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

fn parse_primitive(kind: &str) -> Option<DataType> {
    Some(match kind {
        "boolean" => DataType::Boolean,
        "tinyint" => DataType::Int8,
        "smallint" => DataType::Int16,
        "int" | "integer" => DataType::Int32,
        "bigint" => DataType::Int64,
        "float" => DataType::Float32,
        "double" | "double precision" => DataType::Float64,
        "string" => DataType::Utf8,
        "binary" => DataType::Binary,
        "date" => DataType::Date32,
        "timestamp" => schema::timestamp(),
        "decimal" => DataType::Decimal128(10, 0),
        _ => {
            let digits = kind.strip_prefix("decimal(")?.strip_suffix(')')?;
            let (precision, scale) = digits.split_once(',').unwrap_or((digits, "0"));
            DataType::Decimal128(precision.trim().parse().ok()?, scale.trim().parse().ok()?)
        }
    })
}

/// Splits at the commas that no bracket encloses.
fn arguments(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |letter: char| {
        depth += i32::from("<(".contains(letter)) - i32::from(">)".contains(letter));
        letter == ',' && depth == 0
    };
    text.split(is_separator).collect()
}
