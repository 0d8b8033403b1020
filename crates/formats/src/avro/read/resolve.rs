//! A writer's schema against the columns.
//!
//! With a reader's schema, the specification says what meets. With only columns, fields meet them by name, and a value
//! goes into any column that holds it exactly.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use tailrace_core::Error;
use tailrace_core::schema::{is_misspelling, loose_name, type_name};

use super::scalar::Scalar;
use super::step::{FieldStep, Schemas, Step};
use crate::avro::schema::{DURATION_PARTS, Id, Kind, Logical, Member, Type, VALUE};
use crate::node::child_path;
use crate::values::Column;

/// Unions of records within unions of records multiply the steps.
const MAX_STEPS: usize = 200_000;

/// The steps for one writer's records.
pub(super) struct Resolved {
    pub step: Step,
    /// The paths of the writer's fields that have no column, and of the columns that have no field.
    pub unread: Vec<String>,
    pub unwritten: Vec<String>,
}

/// `is_declared` says that somebody typed the columns, and so may have misspelt one.
pub(super) fn resolve(schemas: Schemas<'_>, columns: &Fields, is_declared: bool) -> Resolved {
    let mut resolver = Resolver { schemas, is_declared, steps: 0, unread: Vec::new(), unwritten: Vec::new() };
    let (written, read) = (schemas.writer.root, schemas.reader.map(|reader| reader.root));
    let leading = schemas.reader.unwrap_or(schemas.writer);
    let step = match columns.find(VALUE).filter(|_| !matches!(leading[leading.root].kind, Kind::Record(_))) {
        Some((index, _)) => resolver.one_of(columns, index, written, read, ""),
        None => resolver.value(written, read, &Field::new("", DataType::Struct(columns.clone()), false), ""),
    };
    Resolved { step, unread: resolver.unread, unwritten: resolver.unwritten }
}

struct Resolver<'a> {
    schemas: Schemas<'a>,
    is_declared: bool,
    steps: usize,
    unread: Vec<String>,
    unwritten: Vec<String>,
}

impl<'a> Resolver<'a> {
    fn reader_type(&self, read: Option<Id>) -> Option<&'a Type> {
        Some(&self.schemas.reader?[read?])
    }

    fn value(&mut self, written: Id, read: Option<Id>, column: &Field, path: &str) -> Step {
        let writer = self.schemas.writer;
        match &writer[written].kind {
            Kind::Union(branches) => {
                let all = writer.alternatives(written);
                Step::Union(branches.iter().map(|branch| self.branch(*branch, &all, read, column, path)).collect())
            }
            _ => self.branch(written, &[written], read, column, path),
        }
    }

    /// For a type that is no union, but may be one of the `alternatives` of one.
    fn branch(&mut self, written: Id, alternatives: &[Id], read: Option<Id>, column: &Field, path: &str) -> Step {
        let (Schemas { writer, reader }, own) = (self.schemas, &self.schemas.writer[written]);
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return Step::Fail(Error::invalid("the writer's schema has too many nested unions"));
        }
        if own.kind == Kind::Null {
            return null(column, path);
        }
        let (Some(reader), Some(read)) = (reader, read) else {
            if let DataType::Struct(fields) = column.data_type()
                && let Some((index, _)) = fields.find(writer.branch_name(alternatives, written))
                && (alternatives.len() > 1 || !fills_a_struct(own, fields))
            {
                return self.one_of(fields, index, written, None, path);
            }
            return self.plain(written, None, column, path);
        };
        let choices = reader.alternatives(read);
        let first = |test: fn(&Type, &Type) -> bool| choices.iter().position(|choice| test(own, &reader[*choice]));
        let best = first(|own, read| own.name == read.name && is_same(own, read));
        match (best.or_else(|| first(is_same)).or_else(|| first(is_promoted)), column.data_type()) {
            (Some(index), DataType::Struct(fields)) if choices.len() > 1 => {
                self.one_of(fields, index, written, Some(choices[index]), path)
            }
            (Some(index), _) => self.plain(written, Some(choices[index]), column, path),
            (None, _) => {
                let wanted: Vec<_> = choices.iter().map(|choice| reader[*choice].describe()).collect();
                let wanted = if wanted.is_empty() { "null".to_owned() } else { wanted.join(" or ") };
                let is_renamed = |choice: &Id| reader[*choice].kind.word() == own.kind.word();
                let hint = if choices.iter().any(is_renamed) { ": a former name belongs in `aliases`" } else { "" };
                mismatch(own, path, format_args!("the reader's schema has {wanted}{hint}"))
            }
        }
    }

    /// Puts a value in one of `fields`, and null in the others.
    fn one_of(&mut self, fields: &Fields, index: usize, written: Id, read: Option<Id>, path: &str) -> Step {
        let steps = fields.iter().enumerate().map(|(column, field)| {
            let path = child_path(path, field.name());
            let step = match column == index {
                true if field.data_type().is_null() => Step::Skip(self.schemas.writer.extent(written)),
                true => self.value(written, read, field, &path),
                false => null(field, &path),
            };
            FieldStep { step, column, path }
        });
        Step::Record(steps.collect())
    }

    /// For types that are no unions, and that meet.
    fn plain(&mut self, written: Id, read: Option<Id>, column: &Field, path: &str) -> Step {
        let (own, read, kind) = (&self.schemas.writer[written], self.reader_type(read), column.data_type());
        // The writer's unit is the true one, but only the reader's says whether a number is more than that.
        let logical = read.map_or(own.logical, |read| read.logical.map(|wanted| own.logical.unwrap_or(wanted)));
        let inner = read.and_then(|read| if let Kind::Array(id) | Kind::Map(id) = read.kind { Some(id) } else { None });
        match (&own.kind, kind) {
            (Kind::Record(members), DataType::Struct(fields)) => self.record(members, read, fields, path),
            (Kind::Array(item), DataType::List(field) | DataType::Map(field, _)) => {
                Step::Blocks(self.value(*item, inner, field, &format!("{path}[]")).into())
            }
            (Kind::Map(value), DataType::Map(entry, _) | DataType::List(entry))
                if let DataType::Struct(pair) = entry.data_type()
                    && pair.len() == 2
                    && (*pair[0].data_type() == DataType::Utf8 || matches!(kind, DataType::Map(..))) =>
            {
                let path = format!("{path}[]");
                let steps = [Step::Scalar(Scalar::Text), self.value(*value, inner, &pair[1], &path)];
                Step::Blocks(in_order(steps, &path).into())
            }
            (_, DataType::Struct(parts)) if logical == Some(Logical::Duration) && is_duration(parts) => {
                in_order(DURATION_PARTS.map(|_| Step::Scalar(Scalar::Unsigned)), path)
            }
            (Kind::Enum { symbols, .. }, DataType::Utf8) => Step::Scalar(symbol(symbols, read, path)),
            _ if !kind.is_nested()
                && let Some(scalar) = Scalar::new(own, logical, kind) =>
            {
                Step::Scalar(scalar)
            }
            (_, DataType::LargeUtf8) => Step::Json(written),
            _ if logical == own.logical && can_be_spelled(own, kind) => Step::Spelled(written),
            _ => mismatch(own, path, format_args!("the column is {}", type_name(kind))),
        }
    }

    fn record(&mut self, members: &[Member], read: Option<&'a Type>, fields: &Fields, path: &str) -> Step {
        self.steps += members.len() + fields.len();
        let wanted: &[Member] = if let Some(Type { kind: Kind::Record(wanted), .. }) = read { wanted } else { &[] };
        let columns = meet(members, wanted, fields);
        let mut steps = Vec::new();
        for (member, column) in members.iter().zip(&columns) {
            let path = child_path(path, column.map_or(&member.name, |column| fields[column].name()));
            let step = match column.filter(|column| !fields[*column].data_type().is_null()) {
                Some(column) => self.value(member.id, wanted.get(column).map(|one| one.id), &fields[column], &path),
                None => Step::Skip(self.schemas.writer.extent(member.id)),
            };
            self.unread.extend(column.is_none().then(|| path.clone()));
            steps.push(FieldStep { step, column: column.unwrap_or(0), path });
        }
        let spare = members.iter().zip(&columns).filter(|(_, column)| column.is_none() && self.is_declared);
        let spare: Vec<_> = spare.map(|(member, _)| member.name.as_str()).collect();
        let met: HashSet<_> = columns.into_iter().flatten().collect();
        for (column, field) in fields.iter().enumerate().filter(|(column, _)| !met.contains(column)) {
            let own_path = child_path(path, field.name());
            let step = match spare.iter().find(|name| is_misspelling(name, field.name())) {
                _ if field.data_type().is_null() => continue,
                Some(name) => Step::Fail(Error::invalid(format_args!(
                    "the record has `{}` and no `{own_path}`: correct the `schema`, or name both in it if both are meant",
                    child_path(path, name)
                ))),
                None => self.absent(wanted.get(column), field, &own_path),
            };
            steps.push(FieldStep { step, column, path: own_path });
        }
        Step::Record(steps)
    }

    /// For a column that the writer has no field for.
    fn absent(&mut self, wanted: Option<&Member>, column: &Field, path: &str) -> Step {
        let (Some(reader), Some(wanted)) = (self.schemas.reader, wanted) else {
            self.unwritten.push(path.to_owned());
            return null(column, path);
        };
        match reader.default_of(wanted) {
            Some(_) if wanted.default == Some(serde_json::Value::Null) => Step::Null,
            Some(bytes) => {
                let schemas = self.schemas;
                self.schemas.writer = reader;
                let step = self.value(wanted.id, Some(wanted.id), column, path);
                self.schemas = schemas;
                Step::Default(bytes, step.into())
            }
            None => Step::Fail(Error::invalid(format_args!(
                "the writer's schema has no field `{path}`: give it a `default` or `aliases` in the reader's"
            ))),
        }
    }
}

/// For each of the writer's `members`, the index of its column. The reader's, if any, are `wanted`.
fn meet(members: &[Member], wanted: &[Member], fields: &Fields) -> Vec<Option<usize>> {
    let named = |name: fn(&str) -> String| fields.iter().enumerate().map(move |(at, field)| (name(field.name()), at));
    let mut exact: HashMap<String, usize> = named(str::to_owned).collect();
    let mut columns: Vec<_> = members.iter().map(|member| exact.remove(&member.name)).collect();
    let mut free: HashSet<usize> = exact.into_values().collect();
    let aliases =
        wanted.iter().enumerate().flat_map(|(at, one)| one.aliases.iter().map(move |name| (name.clone(), at)));
    let mut others: Vec<_> = if wanted.is_empty() { named(loose_name).collect() } else { aliases.collect() };
    others.retain(|(_, column)| free.contains(column));
    let others: HashMap<_, _> = others.into_iter().rev().collect();
    for (member, column) in members.iter().zip(&mut columns).filter(|(_, column)| column.is_none()) {
        let name = if wanted.is_empty() { loose_name(&member.name) } else { member.name.clone() };
        *column = others.get(&name).copied().filter(|column| free.remove(column));
    }
    columns
}

fn is_same(written: &Type, read: &Type) -> bool {
    written.kind.word() == read.kind.word() && written.kind.size() == read.kind.size() && read.answers_to(written)
}

fn is_promoted(written: &Type, read: &Type) -> bool {
    use Kind::{Bytes, Double, Float, Int, Long, String};
    matches!(
        (&written.kind, &read.kind),
        (Int, Long) | (Int | Long, Float | Double) | (Float, Double) | (String, Bytes) | (Bytes, String)
    )
}

/// Whether `fields` are its own, rather than the branches of a union that it was in elsewhere.
fn fills_a_struct(written: &Type, fields: &Fields) -> bool {
    matches!(&written.kind, Kind::Record(members) if members.iter().any(|one| fields.find(&one.name).is_some()))
}

fn is_duration(parts: &Fields) -> bool {
    let is_part = |(part, name): (&FieldRef, &str)| part.name() == name && *part.data_type() == DataType::Int64;
    parts.len() == DURATION_PARTS.len() && parts.iter().zip(DURATION_PARTS).all(is_part)
}

fn can_be_spelled(written: &Type, kind: &DataType) -> bool {
    match (&written.kind, written.logical) {
        _ if *kind == DataType::Utf8 => true,
        _ if kind.is_nested() || *kind == DataType::Binary => false,
        (_, Some(Logical::Decimal { .. } | Logical::BigDecimal)) | (Kind::Float | Kind::Double, _) => kind.is_numeric(),
        (_, Some(Logical::Timestamp(_))) => *kind == DataType::Date32,
        (Kind::Int | Kind::Long, None) => true,
        _ => false,
    }
}

fn symbol(symbols: &[String], read: Option<&Type>, path: &str) -> Scalar {
    let Some(Type { kind: Kind::Enum { symbols: known, default }, .. }) = read else {
        return Scalar::Symbol(symbols.iter().cloned().map(Ok).collect());
    };
    let known: HashSet<_> = known.iter().collect();
    let resolve = |symbol: &String| {
        let unknown = || format!("the field `{path}`: the reader's enum has no symbol `{symbol}`, and no `default`");
        known.get(symbol).copied().or(default.as_ref()).cloned().ok_or_else(|| Error::invalid(unknown()))
    };
    Scalar::Symbol(symbols.iter().map(resolve).collect())
}

fn in_order(steps: impl IntoIterator<Item = Step>, path: &str) -> Step {
    let field = |(column, step)| FieldStep { step, column, path: path.to_owned() };
    Step::Record(steps.into_iter().enumerate().map(field).collect())
}

fn null(column: &Field, path: &str) -> Step {
    match (column.is_nullable(), path) {
        (true, _) => Step::Null,
        (false, "") => Step::Fail(Error::invalid("the record is null")),
        (false, _) => Step::Fail(Column::required(path)),
    }
}

fn mismatch(written: &Type, path: &str, wanted: std::fmt::Arguments<'_>) -> Step {
    let what = if path.is_empty() { "the record".to_owned() } else { format!("the field `{path}`") };
    Step::Fail(Error::invalid(format_args!("{what} was written as {}, and {wanted}", written.describe())))
}
