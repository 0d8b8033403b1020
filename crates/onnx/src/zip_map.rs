//! Takes the `ZipMap` out of a classifier.
//!
//! A classifier from scikit-learn or LightGBM ends in that operator, which makes a map of each row's probabilities. That
//! can take as long as the scoring, and ONNX Runtime then hands the maps out one at a time. So the tensor before it is made
//! the output, and SQL's maps are built from that.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray};
use prost::encoding::{self, DecodeContext, WireType};
use prost::{DecodeError, Message};

use crate::proto;

/// The tags of a model's graph, and of a graph's nodes and outputs.
const GRAPH: u32 = 7;
const NODE: u32 = 1;
const OUTPUT: u32 = 12;

#[derive(Clone)]
pub(crate) struct ZipMap {
    pub tensor: String,
    /// The class of each of the tensor's columns.
    pub labels: ArrayRef,
}

/// Each value that a `ZipMap` makes, by its name. Only `Identity` can read one.
pub(crate) fn find(graph: &proto::Graph) -> BTreeMap<&str, ZipMap> {
    let mut maps = BTreeMap::<&str, ZipMap>::new();
    // Each node comes after those that it reads.
    for node in &graph.nodes {
        let ([input], [output]) = (&node.inputs[..], &node.outputs[..]) else { continue };
        let map = match &*node.operator {
            "ZipMap" => node.attributes.iter().find_map(labels).map(|labels| ZipMap { tensor: input.clone(), labels }),
            "Identity" => maps.get(&**input).cloned(),
            _ => None,
        };
        maps.extend(map.map(|map| (&**output, map)));
    }
    maps
}

fn labels(attribute: &proto::Attribute) -> Option<ArrayRef> {
    if !attribute.integers.is_empty() {
        return Some(Arc::new(Int64Array::from(attribute.integers.clone())));
    }
    let texts: Option<Vec<&str>> = attribute.strings.iter().map(|text| std::str::from_utf8(text).ok()).collect();
    Some(Arc::new(StringArray::from(texts.filter(|texts| !texts.is_empty())?)))
}

/// `model` with the tensors of `maps` as outputs in their place. Every other field keeps its bytes.
pub(crate) fn remove(
    model: Vec<u8>,
    graph: &proto::Graph,
    maps: &BTreeMap<&str, ZipMap>,
) -> Result<Vec<u8>, DecodeError> {
    if maps.is_empty() {
        return Ok(model);
    }
    let mut added = proto::Graph::default();
    for ZipMap { tensor: name, .. } in maps.values() {
        if graph.outputs.iter().chain(&added.outputs).all(|output| output.name != *name) {
            let tensor = Some(proto::TensorType { element: proto::FLOAT, shape: None });
            added.outputs.push(proto::ValueInfo { name: name.clone(), kind: Some(proto::Type { tensor }) });
        }
    }
    let (is_map, mut new_graph) = (|name: &String| maps.contains_key(&**name), Vec::new());
    let mut new_model = without(&model, |tag, content| {
        if tag == GRAPH {
            new_graph.extend(without(content, |tag, content| match tag {
                NODE => Ok(proto::Node::decode(content)?.outputs.iter().any(is_map)),
                OUTPUT => Ok(is_map(&proto::ValueInfo::decode(content)?.name)),
                _ => Ok(false),
            })?);
        }
        Ok(tag == GRAPH)
    })?;
    new_graph.extend(added.encode_to_vec());
    encoding::bytes::encode(GRAPH, &new_graph, &mut new_model);
    Ok(new_model)
}

/// `message` less the nested messages that `is_dropped` picks, by their tag and content.
fn without(
    mut message: &[u8],
    mut is_dropped: impl FnMut(u32, &[u8]) -> Result<bool, DecodeError>,
) -> Result<Vec<u8>, DecodeError> {
    let mut kept = Vec::new();
    while !message.is_empty() {
        let field = message;
        let (tag, wire_type) = encoding::decode_key(&mut message)?;
        let mut content = message;
        encoding::skip_field(wire_type, tag, &mut message, DecodeContext::default())?;
        if wire_type == WireType::LengthDelimited {
            let size_bytes = prost::decode_length_delimiter(&mut content)?;
            if is_dropped(tag, &content[..size_bytes])? {
                continue;
            }
        }
        kept.extend_from_slice(&field[..field.len() - message.len()]);
    }
    Ok(kept)
}
