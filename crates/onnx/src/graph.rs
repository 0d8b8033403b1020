//! A model's file, read for its signature.

use std::path::Path;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use prost::Message;
use tailrace_core::PlanError;

use crate::proto;
use crate::signature::{Form, Input, Output, Signature};
use crate::zip_map::{self, ZipMap};

/// A Protobuf message cannot be longer. A larger model keeps its weights in files beside it.
const LARGEST_BYTES: u64 = i32::MAX as u64;

pub(crate) struct Graph {
    pub signature: Signature,
    /// One for each of the signature's outputs.
    pub fetches: Vec<Fetch>,
    /// Whether an input's first dimension is fixed at 1.
    pub takes_one_row: bool,
    /// The model for the runtime, in which each of the fetches is an output.
    pub bytes: Vec<u8>,
}

/// Where an output's values come from.
pub(crate) struct Fetch {
    pub tensor: String,
    /// For a map, the label of each of the tensor's columns.
    pub labels: Option<ArrayRef>,
}

impl Graph {
    /// With no `wanted` outputs, it has them all.
    pub fn read(path: &Path, wanted: &[String]) -> Result<Self, PlanError> {
        let wrong = |message: String| PlanError::new(message).at("path");
        let unreadable = |error: std::io::Error| wrong(format!("cannot read {}: {error}", path.display()));
        let metadata = path.metadata().map_err(unreadable)?;
        let is_plausible = metadata.is_file() && metadata.len() <= LARGEST_BYTES;
        let bytes = if is_plausible { std::fs::read(path).map_err(unreadable)? } else { Vec::new() };
        let graph = proto::Model::decode(&*bytes).ok().and_then(|model| model.graph);
        let broken = || wrong(format!("{} is not a whole ONNX model", path.display()));
        let graph = graph.filter(|graph| !graph.outputs.is_empty()).ok_or_else(broken)?;

        // Old exporters list the weights among the inputs.
        let is_fed = |input: &&proto::ValueInfo| graph.initializers.iter().all(|weights| weights.name != input.name);
        let fed = || graph.inputs.iter().filter(is_fed);
        let inputs = fed().map(input).collect::<Result<Vec<_>, _>>().map_err(|error| error.at("path"))?;
        if inputs.is_empty() {
            return Err(wrong("the model has no input".to_owned()));
        }
        let takes_one_row = fed().filter_map(|input| dimensions(tensor(input)?)).any(|sizes| sizes[0] == Some(1));

        let (maps, mut outputs, mut fetches) = (zip_map::find(&graph), Vec::new(), Vec::new());
        for info in choose(&graph.outputs, wanted).map_err(|error| error.at("output"))? {
            let (output, fetch) = output(info, maps.get(&*info.name)).map_err(|error| error.at("path"))?;
            outputs.push(output);
            fetches.push(fetch);
        }
        let bytes = zip_map::remove(bytes, &graph, &maps).map_err(|_| broken())?;
        Ok(Self { signature: Signature { inputs, outputs }, fetches, takes_one_row, bytes })
    }
}

fn choose<'a>(outputs: &'a [proto::ValueInfo], wanted: &[String]) -> Result<Vec<&'a proto::ValueInfo>, PlanError> {
    let find = |(index, name): (usize, &String)| match outputs.iter().find(|output| output.name == *name) {
        Some(_) if wanted[..index].contains(name) => Err(PlanError::new(format_args!("`{name}` is written twice"))),
        Some(output) => Ok(output),
        None => Err(PlanError::new(format_args!("the model has no output `{name}`"))
            .suggest(name, outputs.iter().map(|output| &output.name))),
    };
    if wanted.is_empty() { Ok(outputs.iter().collect()) } else { wanted.iter().enumerate().map(find).collect() }
}

fn tensor(info: &proto::ValueInfo) -> Option<&proto::TensorType> {
    info.kind.as_ref()?.tensor.as_ref()
}

fn dimensions(tensor: &proto::TensorType) -> Option<Vec<Option<usize>>> {
    let size = |dimension: &proto::Dimension| usize::try_from(dimension.size).ok().filter(|size| *size > 0);
    Some(tensor.shape.as_ref()?.dimensions.iter().map(size).collect())
}

fn element(tensor: &proto::TensorType) -> Option<DataType> {
    use DataType::*;
    let by_code = [Float32, UInt8, Int8, UInt16, Int16, Int32, Int64, Utf8, Boolean, Float16, Float64, UInt32, UInt64];
    by_code.get(usize::try_from(tensor.element).ok()?.checked_sub(1)?).cloned()
}

fn input(info: &proto::ValueInfo) -> Result<Input, PlanError> {
    let unfit = |why: &str| PlanError::new(format_args!("the model's input `{}` {why}", info.name));
    let Some((tensor, element)) = tensor(info).and_then(|tensor| Some((tensor, element(tensor)?))) else {
        return Err(unfit("is not a tensor of numbers, booleans or strings"));
    };
    match dimensions(tensor).unwrap_or(vec![None, None]).split_first() {
        Some((None | Some(1), rest)) if rest.iter().filter(|size| size.is_none()).count() > 1 => {
            Err(unfit("has more than one dynamic dimension after the first").hint("export it with fixed sizes"))
        }
        Some((None | Some(1), rest)) => Ok(Input { name: info.name.clone(), element, dimensions: rest.to_vec() }),
        _ => Err(unfit("has no dimension for the rows")
            .hint("export it with a dynamic first dimension, as in `FloatTensorType([None, 4])`")),
    }
}

fn output(info: &proto::ValueInfo, map: Option<&ZipMap>) -> Result<(Output, Fetch), PlanError> {
    let name = info.name.clone();
    if let Some((tensor, element)) = tensor(info).and_then(|tensor| Some((tensor, element(tensor)?))) {
        // The first dimension is not trusted: some exporters fix it at 1 in a model that takes any number of rows.
        let is_single = dimensions(tensor).is_some_and(|sizes| sizes.iter().skip(1).all(|size| *size == Some(1)));
        let form = if is_single { Form::Value } else { Form::Array };
        return Ok((Output { name: name.clone(), element, form }, Fetch { tensor: name, labels: None }));
    }
    let Some(ZipMap { tensor, labels }) = map.cloned() else {
        let why = "is neither a tensor of numbers, booleans or strings, nor the result of a ZipMap";
        return Err(
            PlanError::new(format_args!("the model's output `{name}` {why}")).hint("list the others in `output`")
        );
    };
    let form = Form::Map(labels.data_type().clone());
    Ok((Output { name, element: DataType::Float32, form }, Fetch { tensor, labels: Some(labels) }))
}
