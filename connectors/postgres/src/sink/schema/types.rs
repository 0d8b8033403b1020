//! The type that a column is given in a table that the sink creates or alters.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Field, TimeUnit};
use postgres_protocol::escape::escape_literal;
use tailrace_core::database::{ColumnInfo, Meaning};
use tailrace_core::{Error, ErrorKind, PlanError, Result, convert};
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::create;
use crate::fault::Explain;
use crate::name::{self, LONGEST_BYTES, TableName, list};
use crate::sink::plan::Plan;

/// Whether the type is there and has values. Those of an alias such as `regclass`, and of `aclitem`, name objects of
/// the source's database. The server's own statistics and parse trees cannot be read from text.
const IS_USABLE: &str = "select from pg_type own \
    join pg_type item on item.oid = coalesce(nullif(own.typelem, 0), own.oid) \
    where own.oid = to_regtype($1) and own.typisdefined and item.typtype <> 'p' \
    and (item.typnamespace <> 'pg_catalog'::regnamespace or item.typname in ('pg_lsn', 'pg_snapshot') \
        or item.typname !~ '^(reg|pg_|aclitem|gtsvector)')";
const LABELS: &str = "select array(select enumlabel::text from pg_enum where enumtypid = pg_type.oid) from pg_type \
    where oid = to_regtype($1) and typtype = 'e'";

/// Finds types in the target, and creates its enums.
pub(super) struct Types<'a> {
    client: &'a Client,
    /// A table has a type of its own name, which an enum must leave to it.
    tables: HashSet<String>,
    is_usable: HashMap<String, bool>,
    /// The labels that each enum is known to have.
    labels: HashMap<String, HashSet<String>>,
}

impl<'a> Types<'a> {
    pub fn new(client: &'a Client, plan: &Plan) -> Self {
        let tables = plan.tables.iter().map(|table| table.name.sql()).chain([plan.epoch_table.sql()]).collect();
        Self { client, tables, is_usable: HashMap::new(), labels: HashMap::new() }
    }

    /// The type for a column of `table`, as `create table` takes it.
    pub async fn of(&mut self, table: &TableName, field: &Field) -> Result<String> {
        let info = ColumnInfo::of(field);
        let portable = portable(field.data_type(), info.meaning.as_ref());
        let portable = portable.ok_or_else(|| Error::fatal(has_nanoseconds(field)))?;
        if let Some(Meaning::Enum { name, labels }) = &info.meaning
            && let Some(brackets) = portable.strip_prefix("text")
        {
            let name = if name.is_empty() { &format!("{}_{}", table.table(), field.name()) } else { name };
            let made = self.enum_type(table, name, labels).await;
            let made =
                made.map_err(|error| error.context(format_args!("the column `{}` of `{table}`", field.name())))?;
            return Ok(made.unwrap_or_else(|| "text".to_owned()) + brackets);
        }
        match declared(&info) {
            Some(declared) if declared == portable || self.is_usable(declared).await? => Ok(declared.to_owned()),
            _ => Ok(portable),
        }
    }

    async fn is_usable(&mut self, declared: &str) -> Result<bool> {
        if let Some(is_usable) = self.is_usable.get(declared) {
            return Ok(*is_usable);
        }
        // A server fails for a name that it cannot parse, such as one that only a later version has.
        let is_usable = match self.client.query_typed_opt(IS_USABLE, &[(&declared, Type::TEXT)]).await.of_records() {
            Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
            found => matches!(found, Ok(Some(_))),
        };
        self.is_usable.insert(declared.to_owned(), is_usable);
        Ok(is_usable)
    }

    /// The enum with these labels beside `table`, unless something else has its name or PostgreSQL cannot hold it.
    async fn enum_type(&mut self, table: &TableName, name: &str, labels: &[String]) -> Result<Option<String>> {
        let (kind, mut seen) = (table.beside(name), HashSet::new());
        if name::check(name).is_err() || self.tables.contains(&kind.sql()) || !labels.iter().all(|at| is_label(at)) {
            return Ok(None);
        }
        if !self.labels.contains_key(&kind.sql()) {
            let literals = list(labels.iter().filter(|label| seen.insert(*label)).map(|label| escape_literal(label)));
            let statement = format!("create type {} as enum ({literals})", kind.sql());
            let doing = format!("create the type `{kind}`");
            create::ensure(self.client, "to_regtype", &kind.sql(), &statement, &doing).await?;
        }
        Ok(self.add_labels(&kind.sql(), labels).await?.then(|| kind.sql()))
    }

    /// Adds the labels that the type `kind` lacks, each in its place. Says whether it is an enum.
    pub async fn add_labels(&mut self, kind: &str, labels: &[String]) -> Result<bool> {
        if !self.labels.contains_key(kind) {
            let found = self.client.query_typed_opt(LABELS, &[(&kind, Type::TEXT)]).await;
            let Some(row) = found.trying(&format!("look at the type {kind}"))? else { return Ok(false) };
            self.labels.insert(kind.to_owned(), row.get::<_, Vec<String>>(0).into_iter().collect());
        }
        let known = self.labels.entry(kind.to_owned()).or_default();
        for (index, label) in labels.iter().enumerate() {
            if known.contains(label) {
                continue;
            }
            let next = labels[index..].iter().find(|next| known.contains(*next));
            let place = next.map(|next| format!(" before {}", escape_literal(next))).unwrap_or_default();
            let statement = format!("alter type {kind} add value if not exists {}{place}", escape_literal(label));
            self.client.batch_execute(&statement).await.trying(&format!("run `{statement}`"))?;
            known.insert(label.clone());
        }
        Ok(true)
    }
}

fn is_label(label: &str) -> bool {
    label.len() <= LONGEST_BYTES && !label.contains('\0')
}

/// A column's type in a PostgreSQL source. It has no character that could end a statement or begin a comment, and the
/// server is asked whether it is one type.
pub(super) fn declared(info: &ColumnInfo) -> Option<&str> {
    let is_harmless = |letter: char| letter.is_alphanumeric() || " _.,()[]\"-".contains(letter);
    let declared = info.declared.as_str();
    (info.system == "postgres" && !declared.is_empty() && declared.chars().all(is_harmless) && !declared.contains("--"))
        .then_some(declared)
}

/// Fails if no column can be made for `field`.
pub(in crate::sink) fn check(field: &Field) -> Result<(), PlanError> {
    name::check(field.name())?;
    portable(field.data_type(), None).map(drop).ok_or_else(|| has_nanoseconds(field))
}

fn has_nanoseconds(field: &Field) -> PlanError {
    let message = format!("the column `{}` has nanoseconds, which PostgreSQL's timestamps lack", field.name());
    PlanError::new(message).hint("cast it to `timestamp` in a query, or to `text` to keep them")
}

/// The built-in type for values from anywhere, spelt as the server spells it.
fn portable(kind: &DataType, meaning: Option<&Meaning>) -> Option<String> {
    let name = match (kind, convert::canonical_type(kind), meaning) {
        (DataType::Time32(_) | DataType::Time64(_), ..) | (_, DataType::Utf8, Some(Meaning::Time)) => {
            "time without time zone"
        }
        (DataType::Interval(_) | DataType::Duration(_), ..) | (_, DataType::Utf8, Some(Meaning::Interval)) => {
            "interval"
        }
        (_, DataType::Utf8, Some(Meaning::Uuid)) => "uuid",
        (_, DataType::Utf8, Some(Meaning::Numeric)) => "numeric",
        (_, DataType::Utf8, Some(Meaning::Json)) | (_, DataType::LargeUtf8, _) => "jsonb",
        (_, DataType::Boolean, _) => "boolean",
        (_, DataType::Int32, _) => "integer",
        (_, DataType::Int64, _) => "bigint",
        (_, DataType::Float32, _) => "real",
        (_, DataType::Float64, _) => "double precision",
        (_, DataType::Decimal128(precision, scale), _) => return Some(format!("numeric({precision},{scale})")),
        (_, DataType::Binary, _) => "bytea",
        (_, DataType::Date32, _) => "date",
        (_, DataType::Timestamp(TimeUnit::Nanosecond, _), _) => return None,
        (_, DataType::Timestamp(..), Some(Meaning::LocalTimestamp)) => "timestamp without time zone",
        (_, DataType::Timestamp(..), _) => "timestamp with time zone",
        // An array of arrays may be ragged, which PostgreSQL's cannot.
        (_, DataType::List(item), _) if !item.data_type().is_nested() => {
            return Some(portable(item.data_type(), meaning)? + "[]");
        }
        _ if kind.is_nested() => "jsonb",
        _ => "text",
    };
    Some(name.to_owned())
}
