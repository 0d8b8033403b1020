//! Functions of maps. A map keeps its entries in order, and its keys are distinct and never null.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{DataType, Field, Fields};
use tailrace_core::PlanError;
use tailrace_core::schema::type_name;

use super::Type::{Any, Boolean, List, ListOf, Map, Struct};
use super::kernel::Operand;
use super::list::items::{collect, copies};
use super::{Call, Function};
use crate::types::{self, Typed};
use crate::value::{Outcome, Value};

pub(super) fn functions() -> Vec<Function> {
    builders().into_iter().chain(readers()).collect()
}

fn builders() -> Vec<Function> {
    vec![
        Function::new("map", "A map from an array of keys and an array of values.", "map(['a', 'b'], [1, 2])")
            .planned(&[Any], Map, |call| match call.args.as_slice() {
                [keys, values] if [keys, values].iter().all(|arg| types::item_type(&arg.kind).is_some()) => {
                    of_arrays(call)
                }
                _ => of_pairs(call),
            })
            .variadic()
            .optional(1),
        Function::new("make_map", "A map from keys and values in turn.", "make_map('a', 1, 'b', 2)")
            .planned(&[Any, Any], Map, of_pairs)
            .variadic(),
        Function::new(
            "map_from_entries",
            "A map from an array of structs, each with a key and a value.",
            "map_from_entries([{'k': 'a', 'v': 1}])",
        )
        .planned(&[ListOf(&Struct)], Map, of_entries),
        Function::new(
            "map_concat",
            "The entries of all the maps. Where they share a key, the last one's value counts.",
            "map_concat(map(['a', 'b'], [1, 2]), map(['b'], [3]))",
        )
        .planned(&[Any], Map, concat)
        .variadic()
        .takes_nulls(),
    ]
}

fn readers() -> Vec<Function> {
    vec![
        Function::new("map_keys", "The keys of a map.", "map_keys(map(['a', 'b'], [1, 2]))").planned(
            &[Map],
            List,
            |call| {
                let result = types::list(parts(&call).0);
                Ok(call.giving(result).rows(|args| copies(args[0].entries().iter().map(|(key, _)| key))))
            },
        ),
        Function::new("map_values", "The values of a map.", "map_values(map(['a', 'b'], [1, 2]))").planned(
            &[Map],
            List,
            |call| {
                let result = types::list(parts(&call).1);
                Ok(call.giving(result).rows(|args| copies(args[0].entries().iter().map(|(_, value)| value))))
            },
        ),
        Function::new("map_entries", "A struct of `key` and `value` for each entry.", "map_entries(map(['a'], [1]))")
            .planned(&[Map], ListOf(&Struct), |call| {
                let (key, value) = parts(&call);
                let fields = Fields::from(vec![Field::new("key", key, true), Field::new("value", value, true)]);
                Ok(call.giving(types::list(DataType::Struct(fields.clone()))).rows(move |args| {
                    let entries = args[0].entries().iter().cloned();
                    collect(entries.map(|(key, value)| Value::Struct(fields.clone(), vec![key, value])))
                }))
            }),
        Function::new(
            "map_extract_value",
            "The value for a key, or null. `prices['a']` is the same.",
            "map_extract_value(map(['a'], [1]), 'a')",
        )
        .planned(&[Map, Any], Any, |call| {
            let (key, value) = parts(&call);
            let call = compared(call, 1, &key)?.giving(value).vectorized(lookup_all);
            Ok(call.rows(|args| Ok(lookup(args).cloned().into())))
        }),
        Function::new(
            "map_extract",
            "An array that holds the value for a key, and is empty if the map has no such key.",
            "map_extract(map(['a'], [1]), 'a')",
        )
        .aliases(&["element_at"])
        .planned(&[Map, Any], List, |call| {
            let (key, value) = parts(&call);
            let call = compared(call, 1, &key)?.giving(types::list(value));
            Ok(call.rows(|args| if args[0].is_null() { Ok(Value::Null) } else { copies(lookup(args)) }))
        })
        .takes_nulls(),
        Function::new("map_contains", "Whether a map has a key.", "map_contains(map(['a'], [1]), 'a')").planned(
            &[Map, Any],
            Boolean,
            |call| {
                let (key, _) = parts(&call);
                Ok(compared(call, 1, &key)?.rows(|args| Ok(lookup(args).is_some().into())))
            },
        ),
        Function::new("map_contains_value", "Whether a map has a value.", "map_contains_value(map(['a'], [1]), 1)")
            .planned(&[Map, Any], Boolean, |call| {
                let (_, value) = parts(&call);
                Ok(compared(call, 1, &value)?
                    .rows(|args| Ok(args[0].entries().iter().any(|it| it.1 == args[1]).into())))
            }),
        Function::new(
            "map_contains_entry",
            "Whether a map has a value for a key.",
            "map_contains_entry(map(['a'], [1]), 'a', 1)",
        )
        .planned(&[Map, Any, Any], Boolean, |call| {
            let (key, value) = parts(&call);
            let call = compared(compared(call, 1, &key)?, 2, &value)?;
            Ok(call.rows(|args| Ok(args[0].present().map(|_| lookup(args) == Some(&args[2])).into())))
        })
        .takes_nulls(),
    ]
}

/// The types of the first argument's keys and values.
fn parts(call: &Call) -> (DataType, DataType) {
    let (key, value) = types::map_types(&call.args[0].kind).unwrap_or((&DataType::Null, &DataType::Null));
    (types::relaxed(key), types::relaxed(value))
}

/// Casts an argument so that it can be compared with a map's keys or values, which have the type `own`.
fn compared(mut call: Call, index: usize, own: &DataType) -> Result<Call, PlanError> {
    let arg = call.args[index].clone();
    let is_quoted = arg.kind == DataType::Utf8 && arg.expr.as_literal().is_some();
    let kind = types::common(own, &arg.kind).or_else(|| is_quoted.then(|| own.clone())).ok_or_else(|| {
        PlanError::new(format_args!("a map's {} cannot be compared with {}", type_name(own), type_name(&arg.kind)))
    })?;
    call.args[index] = Typed { is_quoted, ..arg }.cast(&kind)?;
    Ok(call)
}

fn lookup<'a>(args: &'a [Value<'a>]) -> Option<&'a Value<'a>> {
    args[0].entries().iter().find(|(key, _)| *key == args[1]).map(|(_, value)| value)
}

/// For a column of maps and a constant key of text or an integer, which Arrow compares as SQL does.
fn lookup_all(args: &[Operand], result: &DataType) -> Option<ArrayRef> {
    let [Operand { values: maps, is_scalar: false }, Operand { values: key, is_scalar: true }] = args else {
        return None;
    };
    let (maps, kind) = (maps.as_map_opt()?, key.data_type());
    let is_plain = kind.is_integer() || *kind == DataType::Utf8;
    if !is_plain || maps.key_type() != kind || maps.value_type() != result {
        return None;
    }
    let (compare, offsets) = (make_comparator(maps.keys(), key, SortOptions::default()).ok()?, maps.value_offsets());
    let find = |row: usize| (offsets[row] as u32..offsets[row + 1] as u32).find(|at| compare(*at as usize, 0).is_eq());
    let found: UInt32Array = (0..maps.len()).map(|row| find(row).filter(|_| maps.is_valid(row))).collect();
    take(maps.values(), &found, None).ok()
}

/// A key's type cannot be that of null, even in a map that is always empty.
fn map_type(key: &DataType, value: &DataType) -> DataType {
    types::map(if key.is_null() { DataType::Utf8 } else { types::relaxed(key) }, types::relaxed(value))
}

fn checked<'a>(entries: Vec<(Value<'a>, Value<'a>)>) -> Outcome<'a> {
    let mut seen = BTreeSet::new();
    match entries.iter().map(|(key, _)| key).find(|key| key.is_null() || !seen.insert(*key)) {
        Some(Value::Null) => Err("a map's key cannot be null".to_owned()),
        Some(key) => Err(format!("a map cannot have the key `{}` twice", key.shown())),
        None => Ok(Value::Map(entries)),
    }
}

fn of_arrays(call: Call) -> Result<Typed, PlanError> {
    let item = |index: usize| types::item_type(&call.args[index].kind).unwrap_or(&DataType::Null);
    let result = map_type(item(0), item(1));
    Ok(call.giving(result).rows(|args| match (args[0].list(), args[1].list()) {
        (keys, values) if keys.len() == values.len() => {
            checked(keys.iter().cloned().zip(values.iter().cloned()).collect())
        }
        (keys, values) => Err(format!("a map cannot have {} keys and {} values", keys.len(), values.len())),
    }))
}

fn of_pairs(mut call: Call) -> Result<Typed, PlanError> {
    if call.args.len() % 2 == 1 {
        return Err(PlanError::new(format_args!("`{}` needs a value for each key", call.name)));
    }
    let array =
        |first: usize| super::call("make_array", Vec::from_iter(call.args.iter().skip(first).step_by(2).cloned()));
    call.args = vec![array(0)?, array(1)?];
    of_arrays(call)
}

fn of_entries(call: Call) -> Result<Typed, PlanError> {
    let result = match types::item_type(&call.args[0].kind) {
        Some(DataType::Struct(pair)) if pair.len() == 2 => map_type(pair[0].data_type(), pair[1].data_type()),
        _ => return Err(PlanError::new("a map's entries are structs of two fields")),
    };
    Ok(call.giving(result).rows(|args| {
        let entries = args[0].list().iter().map(|entry| match entry {
            Value::Struct(_, pair) => (pair[0].clone(), pair[1].clone()),
            _ => (Value::Null, Value::Null),
        });
        checked(entries.collect())
    }))
}

fn concat(mut call: Call) -> Result<Typed, PlanError> {
    let (args, result) = types::unify(std::mem::take(&mut call.args))?;
    if !result.is_null() && types::map_types(&result).is_none() {
        return Err(PlanError::new(format_args!("`map_concat` takes maps, not {}", type_name(&result))));
    }
    call.args = args;
    Ok(call.giving(result).rows(|args| {
        let (mut entries, mut places) = (Vec::new(), BTreeMap::new());
        for entry in args.iter().filter_map(Value::present).flat_map(Value::entries) {
            match *places.entry(&entry.0).or_insert(entries.len()) {
                place if place < entries.len() => entries[place] = entry.clone(),
                _ => entries.push(entry.clone()),
            }
        }
        Ok(if args.iter().all(Value::is_null) { Value::Null } else { Value::Map(entries) })
    }))
}
