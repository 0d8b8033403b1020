//! A model that ONNX Runtime has loaded, which all workers score with at once.

use std::ffi::CString;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ListArray, MapArray, StructArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use ort::AsPointer;
use ort::environment::Environment;
use ort::value::DynValue;
use tailrace_core::convert::canonical_type;
use tailrace_core::{Error, Result};

use crate::graph::{Fetch, Graph};
use crate::signature::{Output, Signature};
use crate::tensor;

pub(crate) struct Session {
    pub signature: Signature,
    pub takes_one_row: bool,
    fetches: Vec<Fetch>,
    input_names: Vec<CString>,
    fetch_names: Vec<CString>,
    inner: ort::session::Session,
}

impl Session {
    /// `folder` has the model's external weights, if there are any.
    pub fn new(runtime: &Environment, graph: Graph, folder: &Path) -> ort::Result<Self> {
        let Graph { signature, fetches, takes_one_row, bytes } = graph;
        // The workers already use every core.
        let inner = ort::session::Session::builder(runtime)?
            .with_intra_threads(1)?
            .with_config_entry("session.model_external_initializers_file_folder_path", folder.to_string_lossy())?
            .commit_from_memory(&bytes)?;
        let input_names = signature.inputs.iter().map(|input| CString::new(&*input.name)).collect::<Result<_, _>>()?;
        let fetch_names = fetches.iter().map(|fetch| CString::new(&*fetch.tensor)).collect::<Result<_, _>>()?;
        Ok(Self { signature, takes_one_row, fetches, input_names, fetch_names, inner })
    }

    /// The function's value for each of `rows`, given a tensor for each input.
    pub fn score(&self, inputs: &[DynValue], rows: usize) -> Result<ArrayRef> {
        let tensors = self.run(inputs).map_err(Error::invalid)?;
        let outputs = self.signature.outputs.iter().zip(&self.fetches).zip(&tensors);
        let columns = outputs.map(|((output, fetch), tensor)| column(output, fetch, tensor, rows));
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        if columns.len() == 1 {
            return Ok(columns.remove(0));
        }
        Ok(Arc::new(StructArray::try_new(self.signature.fields(), columns, None)?))
    }

    /// `ort`'s own `run` wants the session to itself, for the sake of GPUs. That would take a copy of the model for each
    /// worker.
    fn run(&self, inputs: &[DynValue]) -> ort::Result<Vec<DynValue>> {
        assert_eq!(inputs.len(), self.input_names.len());
        let pointers = |names: &[CString]| Vec::from_iter(names.iter().map(|name| name.as_ptr()));
        let (input_names, fetch_names) = (pointers(&self.input_names), pointers(&self.fetch_names));
        let values = Vec::from_iter(inputs.iter().map(|input| input.ptr()));
        let mut outputs = vec![ptr::null_mut(); fetch_names.len()];
        // SAFETY: ONNX Runtime lets several threads run one session on the CPU. Each array has the length that is given
        // for it, and what they point to outlives the call.
        unsafe {
            ort::Error::result_from_status((ort::api().Run)(
                self.inner.ptr().cast_mut(),
                ptr::null(),
                input_names.as_ptr(),
                values.as_ptr(),
                values.len(),
                fetch_names.as_ptr(),
                outputs.len(),
                outputs.as_mut_ptr(),
            ))?;
        }
        // SAFETY: a run that succeeds makes each output with the session's allocator, and leaves it to its caller.
        let own = |output| unsafe { DynValue::from_ptr(output, Some(self.inner.allocator())) };
        let outputs: Option<Vec<_>> = outputs.into_iter().map(|output| NonNull::new(output).map(own)).collect();
        outputs.ok_or_else(|| ort::Error::new("the model left an output out"))
    }
}

fn column(output: &Output, fetch: &Fetch, tensor: &DynValue, rows: usize) -> Result<ArrayRef> {
    let (shape, items) = tensor::to_array(tensor, &output.element).map_err(Error::invalid)?;
    let (items, width) = (cast(&items, &canonical_type(&output.element))?, items.len() / rows);
    // A model that squeezes its output drops the first dimension when there is one row.
    let has_rows = (rows == 1 || shape.first() == Some(&(rows as i64))) && i32::try_from(items.len()).is_ok();
    let offsets = || OffsetBuffer::from_lengths(std::iter::repeat_n(width, rows));
    Ok(match (output.kind(), &fetch.labels) {
        (DataType::List(item), _) if has_rows => Arc::new(ListArray::try_new(item, offsets(), items, None)?),
        (DataType::Map(entry, _), Some(labels)) if has_rows && width == labels.len() => {
            let DataType::Struct(pair) = entry.data_type().clone() else { unreachable!("a map holds pairs") };
            let classes = UInt32Array::from_iter_values((0..items.len()).map(|index| (index % width) as u32));
            let entries = StructArray::try_new(pair, vec![take(labels, &classes, None)?, items], None)?;
            Arc::new(MapArray::try_new(entry, offsets(), entries, None, false)?)
        }
        (kind, _) if has_rows && width == 1 && !kind.is_nested() => items,
        _ => {
            let name = &output.name;
            return Err(Error::invalid(format_args!("the model's output `{name}` has the unexpected shape {shape:?}")));
        }
    })
}
