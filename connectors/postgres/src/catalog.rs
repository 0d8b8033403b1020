//! What the server knows of a table.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, Fields};
use tailrace_core::{Error, PlanError, Result, convert, schema};
use tokio_postgres::types::{Kind, Type};
use tokio_postgres::{Client, Statement};

use super::fault::Explain;
use super::name::{TableName, quoted};

const RELATION: &str = "select oid, format('%s.%I', relnamespace::regnamespace, relname), relkind::text, relrowsecurity, \
    scale(0::money::numeric), relkind = 'r' and exists (select from pg_inherits where inhparent = pg_class.oid) \
    from pg_class where oid = to_regclass($1)";
const COLUMNS: &str = "select attname::text, attnum, attnotnull, atthasdef or attidentity <> '', attgenerated <> '', \
    nullif(attcollation, 0)::regcollation::text from pg_attribute \
    where attrelid = $1 and attnum > 0 and not attisdropped order by attnum";
/// The best first, which is the one that the log has of a deleted row.
const KEYS: &str = "select (indkey::int2[])[0:indnkeyatts - 1] \
    from pg_index where indrelid = $1 and indisunique and indisvalid and indpred is null and indexprs is null \
    order by indisreplident desc, indisprimary desc, indnkeyatts, indexrelid";

/// The ids of the table `$1`, of its partitions and of the tables that inherit from it, at any depth.
pub(super) const FAMILY: &str = "with recursive family (member) as (select $1::oid union \
    select inhrelid from pg_inherits join family on inhparent = member) select member from family";

pub(super) struct Table {
    pub name: TableName,
    pub oid: u32,
    /// Its name with its schema, for a statement.
    pub sql: String,
    pub form: Form,
    pub has_row_security: bool,
    /// Other tables inherit from it, and their rows may repeat its key.
    pub has_children: bool,
    pub columns: Vec<Column>,
    /// The columns that tell its rows apart, if there are such.
    pub key: Vec<usize>,
    shape: Shape,
}

/// Each column's name, type and length.
type Shape = Vec<(String, u32, i32)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Plain,
    Partitioned,
    /// A view or a foreign table.
    Other,
}

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    /// Its type, or its items' if it is an array. A domain counts as what it is made of.
    pub item: Type,
    pub is_array: bool,
    modifier: i32,
    /// The digits after the point that `money` has, which the server's `lc_monetary` decides.
    pub money_scale: u8,
    pub is_nullable: bool,
    pub has_default: bool,
    pub is_generated: bool,
    pub collation: Option<String>,
}

impl Table {
    pub async fn find(client: &Client, name: &TableName) -> Result<Option<Self>> {
        let doing = &format!("look at the table `{name}`");
        let Some(found) = client.query_opt(RELATION, &[&name.sql()]).await.trying(doing)? else { return Ok(None) };
        let (oid, sql): (u32, String) = (found.get(0), found.get(1));
        let attributes = client.query(COLUMNS, &[&oid]).await.trying(doing)?;
        let typed = client.prepare(&format!("select * from {sql}")).await.trying(doing)?;
        if !typed.columns().iter().map(|column| column.name()).eq(attributes.iter().map(|row| row.get::<_, &str>(0))) {
            return Err(Error::unavailable(format_args!("the table `{name}` is being altered")));
        }
        let columns = attributes.iter().zip(typed.columns()).map(|(row, typed)| {
            let (item, is_array) = item_of(typed.type_());
            Column {
                name: row.get(0),
                item,
                is_array,
                modifier: typed.type_modifier(),
                money_scale: found.get::<_, i32>(4) as u8,
                is_nullable: !row.get::<_, bool>(2),
                has_default: row.get(3),
                is_generated: row.get(4),
                collation: row.get(5),
            }
        });
        let columns: Vec<_> = columns.collect();

        let required = |number: i16| {
            attributes.iter().position(|row| row.get::<_, i16>(1) == number).filter(|at| !columns[*at].is_nullable)
        };
        let keys = client.query(KEYS, &[&oid]).await.trying(doing)?;
        let key = keys.iter().find_map(|index| index.get::<_, Vec<i16>>(0).into_iter().map(required).collect());
        let key = key.unwrap_or_default();
        let form = match found.get(2) {
            "r" => Form::Plain,
            "p" => Form::Partitioned,
            _ => Form::Other,
        };
        let (name, has_row_security, shape) = (name.clone(), found.get(3), shape_of(&typed));
        Ok(Some(Self { name, oid, sql, form, has_row_security, has_children: found.get(5), columns, key, shape }))
    }

    /// Fails if its columns have changed since it was found. In a transaction, they then cannot until that ends.
    pub async fn hold(&self, client: &Client) -> Result<()> {
        let doing = &format!("look at the table `{}`", self.name);
        match shape_of(&client.prepare(&format!("select * from {}", self.sql)).await.trying(doing)?) == self.shape {
            true => Ok(()),
            false => Err(Error::unavailable(format_args!("the table `{}` was altered", self.name))),
        }
    }

    pub async fn require(client: &Client, name: &TableName) -> Result<Self> {
        Self::find(client, name).await?.ok_or_else(|| missing(name))
    }

    /// The column of this name, or else the one that is loosely the same.
    pub fn column(&self, name: &str) -> Result<usize> {
        let fields: Fields = self.columns.iter().map(|column| Field::new(&column.name, DataType::Null, true)).collect();
        convert::find(&fields, name)?.ok_or_else(|| {
            let error = PlanError::new(format_args!("the table `{}` has no column `{name}`", self.name));
            Error::fatal(error.suggest(name, self.columns.iter().map(|column| &column.name)))
        })
    }

    /// Those of its columns that are `wanted`, in types that hold all of their values.
    pub fn fields(&self, wanted: impl Fn(&Column) -> bool) -> Fields {
        let fields = self.columns.iter().filter(|column| wanted(column)).map(|column| {
            let item = column.item_type();
            Field::new(&column.name, if column.is_array { DataType::new_list(item, true) } else { item }, true)
        });
        fields.collect()
    }
}

pub(super) fn missing(name: &TableName) -> Error {
    let has_capitals = name.to_string().to_ascii_lowercase() != name.to_string() && !name.to_string().contains('"');
    let hint = if has_capitals { " (a name keeps its capitals only in double quotes)" } else { "" };
    Error::fatal(format_args!("there is no table `{name}`{hint}"))
}

fn shape_of(query: &Statement) -> Shape {
    query.columns().iter().map(|at| (at.name().to_owned(), at.type_().oid(), at.type_modifier())).collect()
}

fn item_of(kind: &Type) -> (Type, bool) {
    match kind.kind() {
        Kind::Domain(base) => item_of(base),
        // These two are spelt with spaces and no braces, and boxes have `;` between them.
        Kind::Array(_) if [Type::INT2_VECTOR, Type::OID_VECTOR, Type::BOX_ARRAY].contains(kind) => {
            (kind.clone(), false)
        }
        Kind::Array(item) => (item_of(item).0, true),
        _ => (kind.clone(), false),
    }
}

impl Column {
    pub fn sql(&self) -> String {
        quoted(&self.name)
    }

    pub fn type_name(&self) -> String {
        format!("{}{}", self.item.name(), if self.is_array { "[]" } else { "" })
    }

    /// Its type with no length, since a cast to one with a length cuts text in silence.
    pub fn type_sql(&self) -> String {
        format!("{}.{}{}", quoted(self.item.schema()), quoted(self.item.name()), if self.is_array { "[]" } else { "" })
    }

    /// The type that holds each value of [`item`](Self::item).
    pub fn item_type(&self) -> DataType {
        match self.item {
            Type::BOOL => DataType::Boolean,
            Type::INT2 | Type::INT4 => DataType::Int32,
            Type::INT8 | Type::OID => DataType::Int64,
            Type::FLOAT4 => DataType::Float32,
            Type::FLOAT8 => DataType::Float64,
            Type::NUMERIC => self.decimal().unwrap_or(DataType::Utf8),
            Type::BYTEA => DataType::Binary,
            Type::DATE => DataType::Date32,
            Type::TIMESTAMP | Type::TIMESTAMPTZ => schema::timestamp(),
            _ => DataType::Utf8,
        }
    }

    fn decimal(&self) -> Option<DataType> {
        let digits = u32::try_from(self.modifier.checked_sub(4)?).ok()?;
        let (precision, scale) = (u8::try_from(digits >> 16).ok()?, u8::try_from(digits & 0xFFFF).ok()?);
        (precision <= DECIMAL128_MAX_PRECISION && scale <= precision)
            .then_some(DataType::Decimal128(precision, scale as i8))
    }
}
