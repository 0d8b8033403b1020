//! The columns of a serde type, and how they meet those of an input.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tailrace_core::PlanError;
use tailrace_core::convert::{item_of, pair_of};
use tailrace_core::schema::{self, MAX_DEPTH, describe, type_name};

use super::probe::{Asked, Step, probe};

/// The column of a type that is no struct.
const LONE: &str = "value";

#[derive(Clone)]
pub struct Shape {
    /// The type, less its module.
    pub(super) name: &'static str,
    /// The whole type, in which a field is nullable if it is an `Option`.
    pub(crate) root: Field,
    /// The columns that it is written to.
    pub(crate) schema: SchemaRef,
}

impl Shape {
    pub(crate) fn of<T: DeserializeOwned>() -> Result<Self, PlanError> {
        let full = std::any::type_name::<T>();
        let name = if full.contains('<') { full } else { full.rsplit("::").next().unwrap_or(full) };
        let root = Tracer { name, probe: probe::<T> }.field(LONE, &[])?;
        let columns: Fields = match root.data_type() {
            DataType::Struct(fields) if !root.is_nullable() => fields.iter().map(|field| column(field)).collect(),
            _ => vec![column(&root)].into(),
        };
        Ok(Self { name, root, schema: Arc::new(Schema::new(columns)) })
    }

    /// Whether the type is one column, rather than a struct of them.
    pub(crate) fn is_lone(&self) -> bool {
        self.root.is_nullable() || !matches!(self.root.data_type(), DataType::Struct(_))
    }

    /// Its columns as a source's `schema` option. All may be null, since a field may have a default.
    pub(crate) fn to_option(&self) -> serde_json::Map<String, Value> {
        self.schema.fields().iter().map(|field| (field.name().clone(), spelled(field.data_type()))).collect()
    }

    /// For each of its columns, the one of `input` that fills it.
    pub(super) fn columns_in(&self, input: &Schema) -> Result<Vec<usize>, PlanError> {
        match input.fields().first() {
            Some(only) if self.is_lone() && input.fields().len() == 1 => {
                self.check(self.root.data_type(), only.data_type(), only.name()).map(|()| vec![0])
            }
            _ => self.find(self.schema.fields(), input.fields(), ""),
        }
    }

    fn find(&self, wanted: &Fields, found: &Fields, within: &str) -> Result<Vec<usize>, PlanError> {
        let find = |field: &FieldRef| {
            let path = format!("{within}{}", field.name());
            let Some(index) = position(found, field.name()) else {
                let error = PlanError::new(format_args!("`{}` needs a column `{path}`", self.name));
                return Err(error.hint(format_args!("there are {}", describe(found))));
            };
            self.check(field.data_type(), found[index].data_type(), &path).map(|()| index)
        };
        wanted.iter().map(find).collect()
    }

    /// Refuses a column of which no value could fill the field. Ranges are left to each row.
    fn check(&self, wanted: &DataType, found: &DataType, path: &str) -> Result<(), PlanError> {
        use DataType::*;
        match (wanted, found) {
            (Struct(wanted), Struct(found)) => self.find(wanted, found, &format!("{path}.")).map(drop),
            (List(wanted), List(found)) => self.check(wanted.data_type(), found.data_type(), &format!("{path}[]")),
            _ if let (Some(wanted), Some(found)) = (pair_of(wanted), pair_of(found)) => {
                let path = format!("{path}[]");
                self.check(wanted.0.data_type(), found.0.data_type(), &path)?;
                self.check(wanted.1.data_type(), found.1.data_type(), &path)
            }
            (Int32 | Int64, Int32 | Int64 | Decimal128(_, 0))
            | (Float32 | Float64, Int32 | Int64 | Float32 | Float64 | Decimal128(..))
            | (Utf8, Decimal128(..) | LargeUtf8)
            | (LargeUtf8, Utf8) => Ok(()),
            _ if wanted == found || (*wanted == Utf8 && found.is_temporal()) => Ok(()),
            _ => {
                let (name, wanted, found) = (self.name, type_name(wanted), type_name(found));
                let error = PlanError::new(format_args!("the column `{path}` is {found}, and `{name}` needs {wanted}"));
                Err(error.hint("change the field's type, or cast the column in SQL"))
            }
        }
    }
}

/// The field that a name means, as in an option.
pub(super) fn position(fields: &Fields, name: &str) -> Option<usize> {
    let exact = fields.find(name).map(|(index, _)| index);
    exact.or_else(|| schema::column(&Schema::new(fields.clone()), name).ok())
}

/// As in a pipeline file's `schema`, only a scalar column is ever `not null`.
fn column(field: &Field) -> Field {
    let relaxed = relaxed(field);
    relaxed.with_nullable(field.is_nullable() || field.data_type().is_nested())
}

fn relaxed(field: &Field) -> Field {
    let kind = match field.data_type() {
        DataType::List(item) => DataType::List(relaxed(item).into()),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| relaxed(field)).collect()),
        kind if let Some((key, value)) = pair_of(kind) => {
            schema::map(key.data_type().clone(), relaxed(value).data_type().clone())
        }
        scalar => scalar.clone(),
    };
    Field::new(field.name(), kind, true)
}

fn spelled(kind: &DataType) -> Value {
    match kind {
        DataType::List(item) => json!([spelled(item.data_type())]),
        DataType::Struct(fields) => fields.iter().map(|field| (field.name(), spelled(field.data_type()))).collect(),
        scalar => type_name(scalar).into(),
    }
}

/// The type of a map's values has to be spelled in one word, which a struct cannot be.
fn has_struct(kind: &DataType) -> bool {
    match kind {
        DataType::Map(..) => false,
        _ => item_of(kind).map_or(kind.is_nested(), |item| has_struct(item.data_type())),
    }
}

struct Tracer {
    name: &'static str,
    probe: fn(&[Step], &str) -> Asked,
}

impl Tracer {
    fn field(&self, name: &str, path: &[Step]) -> Result<Field, PlanError> {
        if path.len() > MAX_DEPTH {
            return Err(self.refuse(&[], "a type that holds itself"));
        }
        let below = |step| [path, &[step]].concat();
        let takes = |sample| matches!((self.probe)(path, sample), Asked::Text(true) | Asked::Variant(_, true));
        let kind = match (self.probe)(path, "") {
            Asked::Scalar(kind) => kind,
            Asked::Byte => DataType::Int32,
            // Serde sees dates and instants as text, so they are known by the text that they take.
            Asked::Text(false) if takes("1970-01-01T00:00:00Z") => schema::timestamp(),
            Asked::Text(false) if takes("1970-01-01") => DataType::Date32,
            Asked::Text(_) => DataType::Utf8,
            Asked::Variant(variants, _) if variants.iter().all(|variant| takes(variant)) => DataType::Utf8,
            Asked::Variant(..) => return Err(self.refuse(path, "an enum whose variants hold data")),
            Asked::Option => return Ok(self.field(name, &below(Step::Inside))?.with_nullable(true)),
            Asked::List if matches!((self.probe)(&below(Step::Inside), ""), Asked::Byte) => DataType::Binary,
            Asked::List => DataType::List(self.field("item", &below(Step::Inside))?.into()),
            Asked::Map if path.is_empty() => return Err(self.refuse(path, "a map, or a struct with a flattened field")),
            Asked::Map => {
                let (key, value) = (self.field("key", &below(Step::Key))?, self.field("value", &below(Step::Inside))?);
                if key.is_nullable() || key.data_type().is_nested() || has_struct(value.data_type()) {
                    return Err(self.refuse(path, "a map with structs in it, or with keys that are not plain values"));
                }
                schema::map(key.data_type().clone(), value.data_type().clone())
            }
            Asked::Struct([]) | Asked::Ignored => return Err(self.refuse(path, "a type that holds nothing")),
            // Serde lists aliases among the names, with no sign of which are which.
            Asked::Struct(names) if matches!((self.probe)(&below(Step::Nth(names.len() - 1)), ""), Asked::Ignored) => {
                return Err(self.refuse(path, "a struct with an `alias`"));
            }
            Asked::Struct(names) => {
                let fields = names.iter().map(|name| self.field(name, &below(Step::Field(name))));
                DataType::Struct(fields.collect::<Result<_, _>>()?)
            }
            Asked::Other(what) => return Err(self.refuse(path, what)),
        };
        Ok(Field::new(name, kind, false))
    }

    fn refuse(&self, path: &[Step], what: &str) -> PlanError {
        let fields = path.iter().filter_map(|step| if let Step::Field(name) = step { Some(*name) } else { None });
        let place = std::iter::once(self.name).chain(fields).collect::<Vec<_>>().join(".");
        PlanError::new(format_args!("`{place}` is {what}, which has no fixed columns"))
            .hint("use numbers, text, times, enums without data, `Option`, `Vec`, maps and structs of them, or wrap it in `Json`")
    }
}
