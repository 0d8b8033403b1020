//! Which arguments of a call fill which input of a model.

use std::ops::Range;

use arrow::datatypes::DataType;
use tailrace_core::PlanError;
use tailrace_core::convert::canonical_type;
use tailrace_core::function::{Argument, Parameter};
use tailrace_core::schema::{loose_name, type_name};

use crate::signature::{Input, Signature};

pub(crate) struct Binding {
    /// For each input, the indexes of its arguments: one array, or a value for each of its elements.
    pub feeds: Vec<Range<usize>>,
    pub parameters: Vec<Parameter>,
}

pub(crate) fn bind(signature: &Signature, arguments: &[Argument]) -> Result<Binding, PlanError> {
    let explain = |message: String| {
        PlanError::new(message).hint(format_args!("the model takes ({})", signature.describe_inputs()))
    };
    let feeds = assign(&signature.inputs, arguments).map_err(explain)?;
    // An argument keeps its type, so that it is narrowed as NumPy narrows it: SQL's cast refuses a tiny double.
    let mut parameters = Vec::from_iter(arguments.iter().map(|argument| Parameter::new(argument.kind.clone())));
    for (input, feed) in signature.inputs.iter().zip(&feeds) {
        for Parameter { kind, .. } in &mut parameters[feed.clone()] {
            check_type(input, kind).map_err(explain)?;
            if kind.is_null() {
                *kind = canonical_type(&input.element);
            }
        }
    }
    Ok(Binding { feeds, parameters })
}

/// Arguments with no name fill the inputs in their order.
fn assign(inputs: &[Input], arguments: &[Argument]) -> Result<Vec<Range<usize>>, String> {
    let is_array = |index: &usize| matches!(arguments[*index].kind, DataType::List(_));
    let unnamed = arguments.iter().take_while(|argument| argument.name.is_none()).count();
    let (mut feeds, mut next) = (vec![None; inputs.len()], 0);
    for (index, input) in inputs.iter().enumerate() {
        if next == unnamed {
            break;
        }
        let values = (next..unnamed).take_while(|index| !is_array(index)).count();
        let wanted = if index + 1 == inputs.len() { values } else { input.width().unwrap_or(1) };
        let end = next + wanted.min(values).max(1);
        feeds[index] = Some(next..end);
        next = end;
    }
    if next < unnamed {
        return Err(format!("the model has no input for argument {}", next + 1));
    }
    for (index, argument) in arguments.iter().enumerate().skip(unnamed) {
        let name = argument.name.as_deref().unwrap_or_default();
        if feeds[find(inputs, name)?].replace(index..index + 1).is_some() {
            return Err(format!("the model's input `{name}` is given twice"));
        }
    }
    let check = |(input, feed): (&Input, Option<Range<usize>>)| -> Result<Range<usize>, String> {
        let feed = feed.ok_or_else(|| format!("the model's input `{}` has no argument", input.name))?;
        if !is_array(&feed.start) {
            input.check_width(feed.len())?;
        }
        Ok(feed)
    };
    inputs.iter().zip(feeds).map(check).collect()
}

/// The input of exactly this name, or else the only one that is loosely the same.
fn find(inputs: &[Input], name: &str) -> Result<usize, String> {
    let mut alike = (0..inputs.len()).filter(|index| loose_name(&inputs[*index].name) == loose_name(name));
    match (inputs.iter().position(|input| input.name == name), alike.next(), alike.next()) {
        (Some(index), ..) | (None, Some(index), None) => Ok(index),
        _ => Err(format!("the model has no input `{name}`")),
    }
}

/// A cast between text and numbers would hide arguments that are in the wrong order, and rounding would change a score.
fn check_type(input: &Input, kind: &DataType) -> Result<(), String> {
    let item = if let DataType::List(item) = kind { item.data_type() } else { kind };
    let is_whole = item.is_integer() || matches!(item, DataType::Boolean | DataType::Decimal128(_, 0));
    let fits = match &input.element {
        DataType::Utf8 | DataType::Boolean => *item == input.element,
        element if element.is_integer() => is_whole,
        _ => is_whole || item.is_numeric(),
    };
    if fits || item.is_null() {
        return Ok(());
    }
    let (name, wanted) = (&input.name, type_name(&canonical_type(&input.element)));
    Err(format!("the model's input `{name}` takes {wanted}, not {}: cast it, or check the order", type_name(kind)))
}
