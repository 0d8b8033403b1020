//! Which of the few encodings an Arrow type has.

use arrow::datatypes::{DataType, FieldRef, Fields};

use crate::{Error, Result};

pub(super) enum Form<'a> {
    Null,
    Boolean,
    /// With its width in bytes.
    Fixed(usize),
    Bytes,
    LargeBytes,
    /// A list or a map, with its item.
    List(&'a FieldRef),
    Struct(&'a Fields),
    /// It is encoded as this other type.
    Cast(DataType),
}

impl<'a> Form<'a> {
    pub(super) fn of(kind: &'a DataType) -> Result<Self> {
        let unfit = || Error::fatal(format_args!("state cannot hold a value of the type {kind}"));
        Ok(match kind {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Boolean,
            DataType::Utf8 | DataType::Binary => Self::Bytes,
            DataType::LargeUtf8 | DataType::LargeBinary => Self::LargeBytes,
            DataType::FixedSizeBinary(width) => Self::Fixed(*width as usize),
            DataType::List(item) | DataType::Map(item, _) => Self::List(item),
            DataType::Struct(fields) => Self::Struct(fields),
            DataType::Utf8View => Self::Cast(DataType::Utf8),
            DataType::BinaryView => Self::Cast(DataType::Binary),
            DataType::Dictionary(_, values) => Self::Cast(values.as_ref().clone()),
            DataType::LargeList(item) | DataType::FixedSizeList(item, _) => Self::Cast(DataType::List(item.clone())),
            _ => Self::Fixed(kind.primitive_width().ok_or_else(unfit)?),
        })
    }
}

/// What the bytes of rows with these columns mean. Rows can be decoded only as columns with the same layout.
pub fn layout(fields: &Fields) -> Result<String> {
    // A pruned column has no bytes, so a source may gain columns that nothing reads.
    let stored = fields.iter().filter(|field| !field.data_type().is_null());
    Ok(stored.map(|field| layout_of(field.data_type())).collect::<Result<Vec<_>>>()?.join(", "))
}

/// Stored state has these words, so they never change.
fn layout_of(kind: &DataType) -> Result<String> {
    let family = match kind {
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale)
        | DataType::Decimal256(_, scale) => format!("scale {scale} in "),
        DataType::Timestamp(unit, _) | DataType::Duration(unit) | DataType::Time32(unit) | DataType::Time64(unit) => {
            format!("scale {} in ", 3 * *unit as u8)
        }
        _ if kind.is_floating() => "float in ".to_owned(),
        _ => String::new(),
    };
    Ok(match Form::of(kind)? {
        Form::Null => "null".to_owned(),
        Form::Boolean => "boolean".to_owned(),
        Form::Fixed(width) => format!("{family}{width} bytes"),
        Form::Bytes | Form::LargeBytes => "bytes".to_owned(),
        Form::List(item) => format!("[{}]", layout_of(item.data_type())?),
        Form::Struct(fields) => format!("{{{}}}", layout(fields)?),
        Form::Cast(plain) => layout_of(&plain)?,
    })
}
