//! Batches of another program's Arrow types, as rows of a source's schema.
//!
//! Columns meet by name. A conversion gives null for whatever it cannot carry over exactly, so a value that was there
//! before and is null after does not fit, and fails its row.

use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, RecordBatch, RecordBatchOptions, StringArray, StructArray,
    new_null_array,
};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{cast, filter, is_null, nullif};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Float64Type, Int64Type, Schema, SchemaRef, TimeUnit};
use arrow::util::display::array_value_to_string;
use serde_json::Value;
use tailrace_core::format::RowsWanted;
use tailrace_core::schema::{loose_name, timestamp, type_name};
use tailrace_core::{Error, Rejected, Result};

/// For each row that fails, the first reason.
type Failures = BTreeMap<usize, String>;

/// The columns that hold everything in `schema`, in the types that operators use.
pub(crate) fn canonical(schema: &Schema) -> SchemaRef {
    Arc::new(Schema::new(canonical_fields(schema.fields())))
}

fn canonical_fields(fields: &Fields) -> Fields {
    fields.iter().map(|field| Field::new(field.name(), canonical_type(field.data_type()), true)).collect()
}

fn canonical_type(kind: &DataType) -> DataType {
    use DataType::*;
    match kind {
        Boolean | Int64 | Float64 => kind.clone(),
        Int8 | Int16 | Int32 | UInt8 | UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 | Float32 => Float32,
        Decimal32(precision, scale @ 0..)
        | Decimal64(precision, scale @ 0..)
        | Decimal128(precision, scale @ 0..)
        | Decimal256(precision @ ..=38, scale @ 0..) => Decimal128(*precision, *scale),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date32 | Date64 => Date32,
        Timestamp(..) => timestamp(),
        Dictionary(_, values) => canonical_type(values),
        Struct(fields) => Struct(canonical_fields(fields)),
        _ => item_of(kind).map_or(Utf8, |item| DataType::new_list(canonical_type(item.data_type()), true)),
    }
}

/// A map is a list of its entries.
fn item_of(kind: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match kind {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) | Map(item, _) => {
            Some(item)
        }
        _ => None,
    }
}

enum Origin {
    /// An index among the file's columns.
    Column(usize),
    Constant(Option<String>),
}

/// How one file's columns meet the source's.
pub(crate) struct Conformer {
    schema: SchemaRef,
    origins: Vec<Origin>,
    columns: Vec<usize>,
}

impl Conformer {
    pub fn new(file: &Schema, wanted: &RowsWanted) -> Result<Self> {
        let (mut origins, mut columns) = (Vec::new(), Vec::new());
        for field in wanted.schema.fields() {
            let name = field.name();
            let constant = || wanted.constants.iter().rfind(|(key, _)| loose_name(key) == loose_name(name));
            origins.push(if field.data_type().is_null() {
                Origin::Constant(None)
            } else if let Some(index) = find(file.fields(), name)? {
                columns.push(index);
                Origin::Column(index)
            } else if let Some((_, value)) = constant() {
                Origin::Constant(value.clone())
            } else if field.is_nullable() {
                tracing::warn!("`{}` has no column `{name}`, which is therefore null", wanted.split);
                Origin::Constant(None)
            } else {
                return Err(Error::fatal(format_args!("it has no column `{name}`, which `schema` says is `not null`")));
            });
        }
        columns.sort_unstable();
        columns.dedup();
        Ok(Self { schema: wanted.schema.clone(), origins, columns })
    }

    /// The file's columns that [`apply`](Self::apply) wants, in ascending order.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// The rows that fit, and the others, whose places count up from `first_place`.
    pub fn apply(&self, batch: &RecordBatch, first_place: u64) -> Result<(RecordBatch, Vec<Rejected>)> {
        let (count, mut failures, mut arrays) = (batch.num_rows(), Failures::new(), Vec::new());
        for (field, origin) in self.schema.fields().iter().zip(&self.origins) {
            let array = match origin {
                Origin::Column(index) => batch.column(self.columns.partition_point(|other| other < index)).clone(),
                Origin::Constant(Some(text)) => Arc::new(StringArray::from_iter_values(repeat_n(text, count))),
                Origin::Constant(None) => new_null_array(&DataType::Null, count),
            };
            arrays.push(convert(&array, field, field.name(), &mut failures)?);
        }
        let good = (!failures.is_empty()).then(|| (0..count).map(|row| !failures.contains_key(&row)).collect());
        let good = good.map(|good: Vec<bool>| BooleanArray::from(good));
        for (array, field) in arrays.iter_mut().zip(self.schema.fields()) {
            if let Some(good) = &good {
                *array = filter(array, good)?;
            }
            // Only now, with the bad rows gone, can what is nested be marked `not null`.
            if array.data_type() != field.data_type() {
                *array = cast(array, field.data_type())?;
            }
        }
        let options = RecordBatchOptions::new().with_row_count(Some(count - failures.len()));
        let rows = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?;
        let original = StructArray::from(batch.clone());
        let rejected = failures.into_iter().map(|(row, reason)| {
            Rejected::new(first_place + row as u64, to_json(&original, row).to_string(), Error::invalid(reason))
        });
        Ok((rows, rejected.collect()))
    }
}

/// The field of exactly this name, or else the one that is loosely the same.
fn find(fields: &Fields, name: &str) -> Result<Option<usize>> {
    if let Some((index, _)) = fields.find(name) {
        return Ok(Some(index));
    }
    let loose = loose_name(name);
    let mut alike = fields.iter().enumerate().filter(|(_, field)| loose_name(field.name()) == loose);
    match (alike.next(), alike.next()) {
        (Some((_, one)), Some((_, other))) => {
            let (one, other) = (one.name(), other.name());
            Err(Error::fatal(format_args!("`{name}` could be `{one}` or `{other}`: spell it exactly in `schema`")))
        }
        (only, _) => Ok(only.map(|(index, _)| index)),
    }
}

/// `array` in the type of `target`, except that all that is nested may be null.
fn convert(array: &ArrayRef, target: &Field, path: &str, failures: &mut Failures) -> Result<ArrayRef> {
    let (from, to) = (array.data_type(), target.data_type());
    let converted = match (from, to) {
        _ if from.is_null() || to.is_null() => new_null_array(to, array.len()),
        (DataType::Dictionary(_, values), _) => return convert(&cast(array, values)?, target, path, failures),
        (DataType::Struct(_), DataType::Struct(fields)) => convert_struct(array.as_struct(), fields, path, failures)?,
        (_, DataType::List(item)) if item_of(from).is_some() => convert_list(array, item, path, failures)?,
        _ if from == to => array.clone(),
        _ => {
            let converted = convert_values(array, to)?.ok_or_else(|| {
                let (from, to) = (type_name(&canonical_type(from)), type_name(to));
                Error::fatal(format_args!("its column `{path}` is {from}, not {to}: change the source's `schema`"))
            })?;
            if converted.null_count() > array.null_count() {
                for row in (0..array.len()).filter(|row| converted.is_null(*row) && array.is_valid(*row)) {
                    let value: String = to_json(array, row).to_string().chars().take(100).collect();
                    failures.entry(row).or_insert(format!("column `{path}`: {value} does not fit {}", type_name(to)));
                }
            }
            converted
        }
    };
    if !target.is_nullable() && converted.null_count() > 0 {
        for row in (0..converted.len()).filter(|row| converted.is_null(*row)) {
            failures.entry(row).or_insert_with(|| format!("column `{path}` is null, and `schema` says `not null`"));
        }
    }
    Ok(converted)
}

fn convert_struct(array: &StructArray, fields: &Fields, path: &str, failures: &mut Failures) -> Result<ArrayRef> {
    let (mut relaxed, mut children, mut inner) = (Vec::new(), Vec::new(), Failures::new());
    for field in fields {
        let child = match find(array.fields(), field.name())? {
            Some(index) => array.column(index).clone(),
            None => new_null_array(&DataType::Null, array.len()),
        };
        let child = match array.null_count() > 0 && !child.data_type().is_null() {
            true => nullif(&child, &is_null(array)?)?,
            false => child,
        };
        let child = convert(&child, field, &format!("{path}.{}", field.name()), &mut inner)?;
        relaxed.push(Field::clone(field).with_data_type(child.data_type().clone()).with_nullable(true));
        children.push(child);
    }
    for (row, reason) in inner.into_iter().filter(|(row, _)| array.is_valid(*row)) {
        failures.entry(row).or_insert(reason);
    }
    Ok(Arc::new(StructArray::try_new_with_length(relaxed.into(), children, array.nulls().cloned(), array.len())?))
}

fn convert_list(array: &ArrayRef, item: &Field, path: &str, failures: &mut Failures) -> Result<ArrayRef> {
    let (list, mut inner) = (plain_list(array)?, Failures::new());
    let values = convert(list.values(), item, &format!("{path}[]"), &mut inner)?;
    for (index, reason) in inner {
        let row = list.offsets().partition_point(|start| *start as usize <= index).checked_sub(1);
        if let Some(row) = row.filter(|row| *row < list.len() && list.is_valid(*row)) {
            failures.entry(row).or_insert(reason);
        }
    }
    let relaxed = item.clone().with_data_type(values.data_type().clone()).with_nullable(true);
    Ok(Arc::new(ListArray::try_new(relaxed.into(), list.offsets().clone(), values, list.nulls().cloned())?))
}

/// Any array that has an [item](item_of).
fn plain_list(array: &dyn Array) -> Result<ListArray> {
    let item = item_of(array.data_type()).ok_or_else(|| Error::fatal("expected an array"))?.clone();
    Ok(match array.as_map_opt() {
        Some(map) => {
            ListArray::try_new(item, map.offsets().clone(), Arc::new(map.entries().clone()), map.nulls().cloned())?
        }
        None => cast(array, &DataType::List(item))?.as_list().clone(),
    })
}

/// Plain values, with null for those that do not fit; or `None` if no value of the one type is of the other.
fn convert_values(array: &ArrayRef, to: &DataType) -> Result<Option<ArrayRef>> {
    let from = array.data_type();
    let is_bytes = canonical_type(from) == DataType::Binary;
    Ok(Some(match to {
        _ if from.is_nested() || to.is_nested() => return Ok(None),
        DataType::Binary if is_bytes || from.is_string() => cast(array, to)?,
        DataType::Utf8 if is_bytes => cast(&cast(array, &DataType::Binary)?, to)?,
        DataType::Utf8 => cast(array, to)?,
        _ if from.is_string() => return parse(cast(array, &DataType::Utf8)?.as_string(), to),
        _ if from.is_numeric() && to.is_floating() => {
            let nearest = cast(array, to)?;
            let (before, after) = (cast(array, &DataType::Float64)?, cast(&nearest, &DataType::Float64)?);
            let [before, after] = [&before, &after].map(|numbers| numbers.as_primitive::<Float64Type>());
            nullif(&nearest, &BooleanArray::from_binary(before, after, |a, b| a.is_finite() && !b.is_finite()))?
        }
        _ if from.is_integer() && to.is_numeric() => cast(array, to)?,
        _ if from.is_numeric() && to.is_numeric() => {
            let rounded = cast(array, to)?;
            let back = cast(&rounded, from)?;
            let changed = match from.is_floating() {
                // Arrow's comparison would tell -0 from 0.
                true => {
                    let (before, after) = (cast(array, &DataType::Float64)?, cast(&back, &DataType::Float64)?);
                    let [before, after] = [&before, &after].map(|numbers| numbers.as_primitive::<Float64Type>());
                    BooleanArray::from_binary(before, after, |a, b| a != b)
                }
                false => distinct(array, &back)?,
            };
            nullif(&rounded, &changed)?
        }
        _ => {
            let Some((from_tick, to_tick)) = tick_nanos(from).zip(tick_nanos(to)) else { return Ok(None) };
            let ticks = cast(array, &DataType::Int64)?;
            let ticks =
                ticks.as_primitive::<Int64Type>().unary_opt::<_, Int64Type>(|ticks| match from_tick >= to_tick {
                    true => ticks.checked_mul(from_tick / to_tick),
                    false => (ticks % (to_tick / from_tick) == 0).then(|| ticks / (to_tick / from_tick)),
                });
            match to {
                DataType::Date32 => cast(&cast(&ticks, &DataType::Int32)?, to)?,
                _ => cast(&ticks, to)?,
            }
        }
    }))
}

/// The unit of a type that counts from the Unix epoch.
fn tick_nanos(kind: &DataType) -> Option<i64> {
    match kind {
        DataType::Date32 => Some(86_400_000_000_000),
        DataType::Timestamp(TimeUnit::Second, _) => Some(1_000_000_000),
        DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Date64 => Some(1_000_000),
        DataType::Timestamp(TimeUnit::Microsecond, _) => Some(1000),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => Some(1),
        _ => None,
    }
}

/// Arrow's parsers round or cut, so text with too many digits is kept from them.
fn parse(text: &StringArray, to: &DataType) -> Result<Option<ArrayRef>> {
    let within = |digits: usize| {
        let is_too_fine = |text: &str| {
            let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
            fraction.bytes().take_while(u8::is_ascii_digit).skip(digits).any(|digit| digit != b'0')
        };
        nullif(text, &BooleanArray::from_unary(text, is_too_fine))
    };
    match to {
        DataType::Decimal128(..) => convert_values(&cast(&within(38)?, &DataType::Decimal256(76, 38))?, to),
        DataType::Date32 | DataType::Timestamp(..) => convert_values(&cast(&within(6)?, &timestamp())?, to),
        _ if to.is_floating() => {
            let numbers = cast(text, to)?;
            let wide = cast(&numbers, &DataType::Float64)?;
            let overflowed = BooleanArray::from_binary(text, wide.as_primitive::<Float64Type>(), |text, number| {
                number.is_infinite() && text.contains(|c: char| c.is_ascii_digit())
            });
            Ok(Some(nullif(&numbers, &overflowed)?))
        }
        _ if to.is_integer() || *to == DataType::Boolean => Ok(Some(cast(text, to)?)),
        _ => Ok(None),
    }
}

/// A value as the file has it, for a dead letter.
fn to_json(array: &dyn Array, row: usize) -> Value {
    let kind = array.data_type();
    if array.is_null(row) || kind.is_null() {
        return Value::Null;
    }
    if let Some(fields) = array.as_struct_opt() {
        let names = fields.column_names().into_iter();
        return names.zip(fields.columns()).map(|(name, child)| (name, to_json(child, row))).collect();
    }
    if kind.is_nested()
        && let Ok(list) = plain_list(&array.slice(row, 1))
    {
        let items = list.value(0);
        return (0..items.len()).map(|index| to_json(&items, index)).collect();
    }
    let text = array_value_to_string(array, row).unwrap_or_else(|error| error.to_string());
    let is_bare = kind.is_integer() || kind.is_floating() || *kind == DataType::Boolean;
    is_bare.then(|| text.parse().ok()).flatten().unwrap_or(Value::String(text))
}
