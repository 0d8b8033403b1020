//! The columns of some events: those of their schemas, or with none, those that their JSON shows.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use chrono::DateTime;
use serde::Deserialize;
use serde_json::{Map, Value};
use tailrace_core::{Error, Frames, Result, schema};

use super::events::Events;
use super::kind::{self, MAX_LEVELS};
use super::scalar::VariableDecimal;
use super::tokens;
use crate::debezium::options::{Settings, Unit};
use crate::waiting::wait_for;
use crate::widening::{merge, settled_fields, wider};

const MAX_COLUMNS: usize = 10_000;

pub(in crate::debezium) fn infer(settings: &Settings, samples: &[Frames]) -> Result<SchemaRef> {
    let (mut events, mut buffer, mut seen) = (Events::new(settings.avro.clone(), false), String::new(), HashMap::new());
    let (mut typed, mut shown, mut first_error) = (Fields::empty(), Fields::empty(), None);
    for frames in samples {
        if settings.avro.is_some() {
            wait_for(events.prepare(frames))?;
        }
        for frame in frames.iter() {
            let observed = events.read(frame, &mut buffer).and_then(|event| {
                match event.as_ref().map(|event| (event, &event.types)) {
                    Some((_, Some(row))) if seen.insert(Arc::as_ptr(row), row.clone()).is_none() => {
                        typed = merge(&typed, &kind::columns(row));
                    }
                    Some((event, None)) => shown = merge(&shown, &columns_shown(settings, event.row()?)?),
                    _ => {}
                }
                Ok(())
            });
            first_error = first_error.or(observed.err());
            if shown.len().max(typed.len()) > MAX_COLUMNS {
                return Err(cannot_infer(format_args!("they have over {MAX_COLUMNS} different fields")));
            }
        }
    }
    let shown = Fields::from_iter(shown.iter().filter(|field| typed.find(field.name()).is_none()).cloned());
    match first_error {
        _ if !shown.is_empty() => tracing::warn!(
            "the Debezium events have no schema, so a decimal may be read as text in base64, and a time as a number: \
             give the source a `schema`, and the format `decimals` and `time_units`"
        ),
        _ if !typed.is_empty() => {}
        Some(error) => return Err(cannot_infer(format_args!("none is good ({error})"))),
        None => return Err(cannot_infer("none has a row yet")),
    }
    let fields = settled_fields(&typed.iter().chain(&shown).cloned().collect());
    Ok(Arc::new(Schema::new(fields).with_metadata([(schema::INFERRED, "")])))
}

fn cannot_infer(cause: impl std::fmt::Display) -> Error {
    Error::fatal(format_args!("cannot infer the columns of the Debezium events, since {cause}: add a `schema`"))
}

/// The columns of a row that has no schema. A field that is null has the type `Null`.
pub(super) fn columns_shown(settings: &Settings, row: &str) -> Result<Fields> {
    let row: Map<String, Value> = serde_json::from_str(row).map_err(tokens::bad_json)?;
    let field = |(name, value): (&String, &Value)| {
        let unit = settings.time_units.get(name).copied();
        Field::new(name, type_shown(value, unit, 0), true)
    };
    Ok(row.iter().map(field).collect())
}

fn type_shown(value: &Value, unit: Option<Unit>, level: usize) -> DataType {
    match value {
        Value::Null | Value::Number(_) if let Some(unit) = unit => match unit.of_clock() {
            None => DataType::Date32,
            Some(TimeUnit::Nanosecond) => schema::timestamp_nanos(),
            Some(_) => schema::timestamp(),
        },
        Value::Null => DataType::Null,
        Value::Bool(_) => DataType::Boolean,
        Value::Number(number) if number.is_i64() => DataType::Int64,
        Value::Number(number) if number.is_u64() => DataType::Decimal128(20, 0),
        Value::Number(_) => DataType::Float64,
        // These are doubles among numbers, and text among strings.
        Value::String(text) if matches!(&**text, "NaN" | "Infinity" | "-Infinity") => DataType::Null,
        Value::String(text) => match DateTime::parse_from_rfc3339(text) {
            Ok(time) if text.ends_with('Z') && time.timestamp_subsec_nanos() % 1000 == 0 => schema::timestamp(),
            _ => DataType::Utf8,
        },
        _ if level >= MAX_LEVELS => DataType::Utf8,
        Value::Array(items) => {
            let kinds = items.iter().map(|item| type_shown(item, unit, level + 1));
            DataType::new_list(kinds.fold(DataType::Null, |known, kind| wider(&known, &kind)), true)
        }
        Value::Object(_) if VariableDecimal::deserialize(value).is_ok() => DataType::Utf8,
        Value::Object(members) => DataType::Struct(
            members.iter().map(|(name, value)| Field::new(name, type_shown(value, None, level + 1), true)).collect(),
        ),
    }
}
