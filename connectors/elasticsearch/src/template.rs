//! Text with columns' values in it, such as `logs-{service}-{at:%Y.%m}`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use tailrace_core::{Error, PlanError, Result, schema};

pub(super) struct Template(Vec<TemplateToken>);

enum TemplateToken {
    Text(String),
    Column { index: usize, pattern: Option<String> },
}

/// A template with the columns of one batch.
pub(super) struct Filled<'a>(Vec<Piece<'a>>);

enum Piece<'a> {
    Text(&'a str),
    Column { name: &'a str, nulls: Option<NullBuffer>, values: ArrayFormatter<'a> },
}

impl TemplateToken {
    fn column(input: &Schema, index: usize, pattern: Option<&str>) -> Result<Self, PlanError> {
        let (name, kind) = (input.field(index).name(), input.field(index).data_type());
        let wrong = |hint| Err(PlanError::new(format_args!("`{name}` is {}", schema::type_name(kind))).hint(hint));
        match kind {
            DataType::Date32 | DataType::Timestamp(..) => {}
            _ if kind.is_nested() => return wrong("make text of it in a query"),
            _ if pattern.is_some() => return wrong("only a date or a timestamp takes a pattern"),
            _ => {}
        }
        Ok(Self::Column { index, pattern: pattern.map(str::to_owned) })
    }
}

impl Template {
    pub fn parse(text: &str, input: &Schema) -> Result<Self, PlanError> {
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some((before, opened)) = rest.split_once('{') {
            let (inside, after) = opened.split_once('}').ok_or_else(|| PlanError::new("a `{` has no `}`"))?;
            let (name, pattern) = inside.split_once(':').map_or((inside, None), |(name, rest)| (name, Some(rest)));
            let column = TemplateToken::column(input, schema::column(input, name)?, pattern)?;
            parts.extend([TemplateToken::Text(before.to_owned()), column]);
            rest = after;
        }
        parts.push(TemplateToken::Text(rest.to_owned()));
        Ok(Self(parts))
    }

    /// Nothing but one column's value.
    pub fn of_column(index: usize, input: &Schema) -> Result<Self, PlanError> {
        Ok(Self(vec![TemplateToken::column(input, index, None)?]))
    }

    /// Each use of a column, and whether it has a pattern.
    pub fn columns(&self) -> impl Iterator<Item = (usize, bool)> {
        self.0.iter().filter_map(|part| match part {
            TemplateToken::Column { index, pattern } => Some((*index, pattern.is_some())),
            TemplateToken::Text(_) => None,
        })
    }

    /// What it gives where each time is the start of 1970, and any other value is `x`.
    pub fn example(&self, input: &Schema) -> Result<String, PlanError> {
        let zero: ArrayRef = Arc::new(Int64Array::from(vec![0]));
        let part = |part: &TemplateToken| match part {
            TemplateToken::Text(text) => Ok(text.clone()),
            TemplateToken::Column { index, pattern } => match input.field(*index).data_type() {
                kind @ (DataType::Date32 | DataType::Timestamp(..)) => {
                    let time = cast(&zero, kind).map_err(PlanError::new)?;
                    let shown =
                        formatter(&time, pattern.as_deref()).ok().and_then(|at| at.value(0).try_to_string().ok());
                    let (pattern, kind) = (pattern.as_deref().unwrap_or_default(), schema::type_name(kind));
                    shown.ok_or_else(|| {
                        PlanError::new(format_args!("`{pattern}` is not a strftime pattern of a {kind}"))
                    })
                }
                _ => Ok("x".to_owned()),
            },
        };
        self.0.iter().map(part).collect()
    }

    pub fn fill<'a>(&'a self, rows: &'a RecordBatch) -> Result<Filled<'a>> {
        let piece = |part: &'a TemplateToken| match part {
            TemplateToken::Text(text) => Ok(Piece::Text(text)),
            TemplateToken::Column { index, pattern } => Ok(Piece::Column {
                name: rows.schema_ref().field(*index).name(),
                nulls: rows.column(*index).logical_nulls(),
                values: formatter(rows.column(*index), pattern.as_deref())?,
            }),
        };
        self.0.iter().map(piece).collect::<Result<_>>().map(Filled)
    }
}

fn formatter<'a>(column: &'a dyn Array, pattern: Option<&'a str>) -> Result<ArrayFormatter<'a>> {
    let options = FormatOptions::new().with_display_error(false).with_date_format(pattern);
    Ok(ArrayFormatter::try_new(column, &options.with_timestamp_format(pattern).with_timestamp_tz_format(pattern))?)
}

impl Filled<'_> {
    /// Replaces `out` with one row's text.
    pub fn write(&self, row: usize, out: &mut String) -> Result<()> {
        out.clear();
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => out.push_str(text),
                Piece::Column { name, nulls: Some(nulls), .. } if nulls.is_null(row) => {
                    return Err(Error::invalid(format_args!("the column `{name}` is null")));
                }
                Piece::Column { name, values, .. } => {
                    let out_of_range = |_| Error::invalid(format_args!("the column `{name}` is out of range"));
                    values.value(row).write(out).map_err(out_of_range)?;
                }
            }
        }
        Ok(())
    }
}
