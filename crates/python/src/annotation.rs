//! What a Python annotation says in SQL's types.

use arrow::datatypes::DataType;
use tailrace_core::schema;

use crate::tokens::{Token, split, tokens};

const MAX_DEPTH: usize = 32;

#[derive(Clone, Default)]
pub(crate) struct Annotation {
    /// `None` where it names no one type of SQL's.
    pub kind: Option<DataType>,
    pub allows_none: bool,
}

impl Annotation {
    pub fn read(written: &[Token<'_>]) -> Self {
        Self::nested(written, MAX_DEPTH)
    }

    fn nested(written: &[Token<'_>], depth: usize) -> Self {
        let Some(depth) = depth.checked_sub(1) else { return Self::default() };
        let each = |parts: Vec<&[Token<'_>]>| Vec::from_iter(parts.into_iter().map(|part| Self::nested(part, depth)));
        let (name, inner) = match (written, split(written, '|')) {
            (_, members) if members.len() > 1 => return Self::union(each(members)),
            ([Token::Text(quoted)], _) => return Self::nested(&tokens(quoted), depth),
            ([Token::Mark('('), inner @ .., Token::Mark(')')], _)
            | ([Token::Word(_), Token::Mark('.'), inner @ ..], _) => {
                return Self::nested(inner, depth);
            }
            ([Token::Word(name)], _) => (*name, Vec::new()),
            ([Token::Word(name), Token::Mark('['), inner @ .., Token::Mark(']')], _) => {
                (*name, each(split(inner, ',')))
            }
            _ => return Self::default(),
        };
        let kinds = Vec::from_iter(inner.iter().map(|inner| inner.kind.clone()));
        let kind = match (name, &kinds[..]) {
            ("None", _) => return Self { kind: Some(DataType::Null), allows_none: true },
            ("Any" | "object", _) => return Self { kind: None, allows_none: true },
            ("Optional", _) => return Self { allows_none: true, ..Self::union(inner) },
            ("Union", _) => return Self::union(inner),
            ("Annotated", _) => return inner.into_iter().next().unwrap_or_default(),
            ("bool", _) => DataType::Boolean,
            ("int", _) => DataType::Int64,
            ("float", _) => DataType::Float64,
            ("str", _) => DataType::Utf8,
            ("bytes", _) => DataType::Binary,
            ("date", _) => DataType::Date32,
            ("datetime", _) => schema::timestamp(),
            ("list" | "List" | "Sequence", [Some(item)]) => DataType::new_list(item.clone(), true),
            ("dict" | "Dict" | "Mapping", [Some(key), Some(value)]) if !key.is_nested() && *key != schema::json() => {
                schema::map(key.clone(), value.clone())
            }
            ("list" | "List" | "dict" | "Dict", _) => schema::json(),
            _ => return Self::default(),
        };
        Self { kind: Some(kind).filter(|_| !kinds.contains(&Some(DataType::Null))), allows_none: false }
    }

    fn union(members: Vec<Self>) -> Self {
        let allows_none = members.iter().any(|member| member.allows_none);
        let mut kinds = members.into_iter().map(|member| member.kind).filter(|kind| *kind != Some(DataType::Null));
        let first = kinds.next().flatten();
        Self { kind: first.filter(|first| kinds.all(|other| other.as_ref() == Some(first))), allows_none }
    }
}

/// The type to cast an argument to, for a parameter that is annotated as `wanted`. `None` if it cannot be one.
pub(crate) fn fit(wanted: &DataType, given: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (wanted, given) {
        (Null, _) => given.clone(),
        (_, Null)
        | (Int64, Int32 | Decimal128(_, 0))
        | (Utf8, LargeUtf8)
        | (Date32, Utf8)
        | (Timestamp(..), Utf8 | Date32 | Timestamp(..)) => wanted.clone(),
        (Float64, _) if given.is_numeric() => Float64,
        (List(wanted), List(given)) => DataType::new_list(fit(wanted.data_type(), given.data_type())?, true),
        (_, LargeUtf8) | (Map(..), Map(..) | Struct(_)) => given.clone(),
        (LargeUtf8, _) if given.is_nested() => given.clone(),
        _ => return (wanted == given).then(|| given.clone()),
    })
}
