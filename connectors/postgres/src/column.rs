//! What the server knows of a column, and the field that holds its values.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field};
use tailrace_core::database::{ColumnInfo, Meaning};
use tailrace_core::schema;
use tokio_postgres::Row;
use tokio_postgres::types::{Kind, Type};

use super::name::quoted;

/// The columns of the tables `$1`. Each type is followed through domains and one level of array. Two vectors are spelt
/// with spaces and no braces, and boxes have `;` between them, so those count as plain types.
pub(super) const COLUMNS: &str = "select attrelid, attname::text, attnum, attnotnull, atthasdef or attidentity <> '', \
        case when attgenerated <> '' then (select pg_get_expr(adbin, adrelid) from pg_attrdef \
            where adrelid = attrelid and adnum = attnum) end, \
        nullif(attcollation, 0)::regcollation::text, a.xmin::text::bigint, scale(0::money::numeric), \
        t.oid, typname::text, (select nspname::text from pg_namespace where oid = typnamespace), modifier, is_array, \
        format_type(t.oid, modifier), \
        case when typtype = 'e' then array(select enumlabel::text from pg_enum where enumtypid = t.oid \
            order by enumsortorder) end \
    from pg_attribute a, lateral (with recursive step (item, modifier, is_array, depth) as ( \
            select atttypid, atttypmod, false, 0 union all \
            select case when typtype = 'd' then typbasetype else typelem end, \
                case when typtype = 'd' then typtypmod else modifier end, is_array or typtype <> 'd', depth + 1 \
            from step join pg_type on oid = item \
            where typtype = 'd' or typcategory = 'A' and typelem <> 0 and oid not in (22, 30, 1020)) \
        select * from step order by depth desc limit 1) as base join pg_type t on t.oid = item \
    where attrelid = any ($1) and attnum > 0 and not attisdropped order by attrelid, attnum";

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    /// It stays when the column is renamed.
    pub number: i16,
    /// Its type, or its items' if it is an array. A domain counts as what it is made of.
    pub item: Type,
    pub is_array: bool,
    modifier: i32,
    /// That type with its length, as `create table` takes it.
    pub declared: String,
    /// The digits after the point that `money` has, which the server's `lc_monetary` decides.
    pub money_scale: u8,
    pub is_nullable: bool,
    pub has_default: bool,
    pub is_generated: bool,
    /// The expression of a generated column.
    pub generated_as: Option<String>,
    pub collation: Option<String>,
    /// The transaction that altered it last.
    pub altered_in: i64,
}

impl Column {
    /// From a row of [`COLUMNS`].
    pub fn of(row: &Row) -> Self {
        let (oid, is_array, generated_as) = (row.get(9), row.get(13), row.get::<_, Option<String>>(5));
        let kind = row.get::<_, Option<Vec<String>>>(15).map_or(Kind::Simple, Kind::Enum);
        Self {
            name: row.get(1),
            number: row.get(2),
            item: Type::from_oid(oid).unwrap_or_else(|| Type::new(row.get(10), oid, kind, row.get(11))),
            is_array,
            modifier: row.get(12),
            declared: row.get::<_, String>(14) + if is_array { "[]" } else { "" },
            money_scale: row.get::<_, i32>(8) as u8,
            is_nullable: !row.get::<_, bool>(3),
            has_default: row.get(4),
            is_generated: generated_as.is_some(),
            generated_as,
            collation: row.get(6),
            altered_in: row.get(7),
        }
    }

    /// A column of a table that is gone, of which only its field is left.
    pub fn of_field(field: &Field) -> Self {
        let item = tailrace_core::convert::item_of(field.data_type());
        let is_bytes = *item.map_or(field.data_type(), |item| item.data_type()) == DataType::Binary;
        Self {
            name: field.name().clone(),
            number: ColumnInfo::of(field).id.unwrap_or_default() as i16,
            item: if is_bytes { Type::BYTEA } else { Type::TEXT },
            is_array: item.is_some(),
            modifier: -1,
            declared: String::new(),
            money_scale: 0,
            is_nullable: true,
            has_default: false,
            is_generated: false,
            generated_as: None,
            collation: None,
            altered_in: 0,
        }
    }

    /// Its field, in a type that holds all of its values. `table` is its table's id.
    pub fn field(&self, table: u32) -> Field {
        let meaning = match (&self.item, self.item.kind()) {
            (&Type::UUID, _) => Some(Meaning::Uuid),
            (&Type::JSON | &Type::JSONB, _) => Some(Meaning::Json),
            (&Type::NUMERIC, _) if self.decimal().is_none() => Some(Meaning::Numeric),
            (&Type::TIME, _) => Some(Meaning::Time),
            (&Type::INTERVAL, _) => Some(Meaning::Interval),
            (&Type::TIMESTAMP, _) => Some(Meaning::LocalTimestamp),
            (item, Kind::Enum(labels)) => Some(Meaning::Enum { name: item.name().to_owned(), labels: labels.clone() }),
            _ => None,
        };
        // A table that takes another's name numbers its columns anew, so they are then matched by name.
        let id = Some(i64::from(table) << 16 | i64::from(self.number));
        let (system, declared, is_required) = ("postgres".to_owned(), self.declared.clone(), !self.is_nullable);
        let kind = if self.is_array { DataType::new_list(self.item_type(), true) } else { self.item_type() };
        ColumnInfo { id, system, declared, meaning, is_required, ..ColumnInfo::default() }
            .on(Field::new(&self.name, kind, true))
    }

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
