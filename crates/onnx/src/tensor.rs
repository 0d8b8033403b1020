//! Arrow arrays as tensors, and back.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, PrimitiveArray, StringArray, downcast_integer,
};
use arrow::datatypes::{DataType, Float16Type, Float32Type, Float64Type};
use ort::value::{DynValue, PrimitiveTensorElementType, Tensor};

/// Calls `$function` with the Arrow type of a tensor of numbers.
macro_rules! for_numbers {
    ($kind:expr, $function:ident, $($argument:expr),*) => {
        downcast_integer! {
            $kind => (call, $function, $($argument),*),
            DataType::Float16 => call!(Float16Type, $function, $($argument),*),
            DataType::Float32 => call!(Float32Type, $function, $($argument),*),
            DataType::Float64 => call!(Float64Type, $function, $($argument),*),
            other => Err(ort::Error::new(format!("no tensor holds {other}"))),
        }
    };
}

macro_rules! call {
    ($type:ty, $function:ident, $($argument:expr),*) => {
        $function::<$type>($($argument),*)
    };
}

/// The tensor that has the first value of each of `columns`, then the second of each, and so on. They have one type,
/// one length and no null.
pub(crate) fn from_columns(columns: &[ArrayRef], shape: Vec<usize>) -> ort::Result<DynValue> {
    match columns[0].data_type() {
        DataType::Utf8 => {
            let texts = interleave(columns, |column| column.as_string::<i32>().iter().flatten().map(str::to_owned));
            if texts.iter().any(|text| text.contains('\0')) {
                return Err(ort::Error::new("a model cannot take text that holds the character 0"));
            }
            Ok(Tensor::from_string_array((shape, &texts[..]))?.into_dyn())
        }
        DataType::Boolean => {
            let flags = interleave(columns, |column| column.as_boolean().values().iter());
            Ok(Tensor::from_array((shape, flags))?.into_dyn())
        }
        kind => for_numbers!(kind, from_numbers, columns, shape),
    }
}

fn from_numbers<T: ArrowPrimitiveType>(columns: &[ArrayRef], shape: Vec<usize>) -> ort::Result<DynValue>
where
    T::Native: PrimitiveTensorElementType + Debug,
{
    let numbers = interleave(columns, |column| column.as_primitive::<T>().values().iter().copied());
    Ok(Tensor::from_array((shape, numbers))?.into_dyn())
}

fn interleave<'a, T: Clone + Default, I: Iterator<Item = T>>(
    columns: &'a [ArrayRef],
    values: impl Fn(&'a ArrayRef) -> I,
) -> Vec<T> {
    let mut all = vec![T::default(); columns.len() * columns[0].len()];
    for (index, column) in columns.iter().enumerate() {
        all.chunks_exact_mut(columns.len()).zip(values(column)).for_each(|(row, value)| row[index] = value);
    }
    all
}

/// A tensor's shape, and all its elements.
pub(crate) fn to_array(tensor: &DynValue, element: &DataType) -> ort::Result<(Vec<i64>, ArrayRef)> {
    match element {
        DataType::Utf8 => {
            let (shape, texts) = tensor.try_extract_strings()?;
            Ok((shape.to_vec(), Arc::new(StringArray::from(texts))))
        }
        DataType::Boolean => {
            let (shape, flags) = tensor.try_extract_tensor::<bool>()?;
            Ok((shape.to_vec(), Arc::new(BooleanArray::from(flags.to_vec()))))
        }
        kind => for_numbers!(kind, to_numbers, tensor),
    }
}

fn to_numbers<T: ArrowPrimitiveType>(tensor: &DynValue) -> ort::Result<(Vec<i64>, ArrayRef)>
where
    T::Native: PrimitiveTensorElementType,
{
    let (shape, numbers) = tensor.try_extract_tensor::<T::Native>()?;
    Ok((shape.to_vec(), Arc::new(PrimitiveArray::<T>::new(numbers.to_vec().into(), None))))
}
