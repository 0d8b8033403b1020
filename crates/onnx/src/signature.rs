//! What a model takes and gives for each row, in SQL's types.

use std::fmt;

use arrow::datatypes::{DataType, Field, Fields};
use tailrace_core::convert::canonical_type;
use tailrace_core::schema::{self, type_name};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Signature {
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Input {
    pub name: String,
    /// The type of the tensor's elements.
    pub element: DataType,
    /// The dimensions after the first. At most one is dynamic.
    pub dimensions: Vec<Option<usize>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Output {
    pub name: String,
    /// The type of the tensor's elements.
    pub element: DataType,
    pub form: Form,
}

/// What one row of an output is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Form {
    Value,
    Array,
    /// A value for each class, whose labels have this type.
    Map(DataType),
}

impl Signature {
    /// One output is the function's value, and several are its fields.
    pub fn result(&self) -> DataType {
        match &self.outputs[..] {
            [only] => only.kind(),
            _ => DataType::Struct(self.fields()),
        }
    }

    pub fn fields(&self) -> Fields {
        self.outputs.iter().map(|output| Field::new(&output.name, output.kind(), true)).collect()
    }

    pub fn describe_inputs(&self) -> String {
        Vec::from_iter(self.inputs.iter().map(Input::to_string)).join(", ")
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}) → ({})", self.describe_inputs(), schema::describe(&self.fields()))
    }
}

impl Input {
    /// How many values it takes for a row, unless that is dynamic.
    pub fn width(&self) -> Option<usize> {
        self.dimensions.iter().all(Option::is_some).then(|| self.unit())
    }

    /// The product of its fixed dimensions.
    fn unit(&self) -> usize {
        self.dimensions.iter().flatten().fold(1, |product, size| product.saturating_mul(*size))
    }

    /// Fails if it cannot take `width` values for a row.
    pub fn check_width(&self, width: usize) -> Result<(), String> {
        let wanted = match (self.width(), self.unit()) {
            (Some(wanted), _) if wanted == width => return Ok(()),
            (None, unit) if width > 0 && width.is_multiple_of(unit) => return Ok(()),
            (Some(1), _) => "1 value".to_owned(),
            (Some(wanted), _) => format!("{wanted} values"),
            (None, 1) => "at least 1 value".to_owned(),
            (None, unit) => format!("a multiple of {unit} values"),
        };
        Err(format!("the model's input `{}` takes {wanted}, not {width}", self.name))
    }

    /// The shape of its tensor for `rows` of `width` values each.
    pub fn shape(&self, rows: usize, width: usize) -> Vec<usize> {
        let dimensions = self.dimensions.iter().map(|size| size.unwrap_or(width / self.unit()));
        std::iter::once(rows).chain(dimensions).collect()
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, type_name(&canonical_type(&self.element)))?;
        match self.width() {
            Some(1) => Ok(()),
            Some(width) => write!(f, "[{width}]"),
            None => f.write_str("[]"),
        }
    }
}

impl Output {
    pub fn kind(&self) -> DataType {
        let item = canonical_type(&self.element);
        match &self.form {
            Form::Value => item,
            Form::Array => DataType::new_list(item, true),
            Form::Map(label) => schema::map(label.clone(), item),
        }
    }
}
