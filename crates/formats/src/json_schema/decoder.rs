//! Takes the header off each message. JSON names its own fields, so reading needs no schema.

use tailrace_core::format::{Decoded, Decoder};
use tailrace_core::{Error, Frames, Result, async_trait};

use crate::registry::{split_id, without_header};

/// The objects in some messages.
pub(super) struct Objects {
    pub frames: Frames,
    /// For each object, the index of its message.
    indexes: Vec<usize>,
    pub failed: Vec<(usize, Error)>,
}

impl Objects {
    pub fn of(messages: &Frames) -> Self {
        let (mut spans, mut indexes, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (message, span)) in messages.iter().zip(messages.spans()).enumerate() {
            match split_id(message) {
                None => failed.push((index, without_header())),
                Some((_, object)) if object.trim_ascii_start().is_empty() => {
                    failed.push((index, Error::invalid("the message ends after its schema's id")));
                }
                Some((_, object)) => {
                    spans.push(span.end - object.len() as u32..span.end);
                    indexes.push(index);
                }
            }
        }
        Self { frames: Frames::new(messages.bytes().clone(), spans, messages.layout().clone()), indexes, failed }
    }
}

pub(super) struct FramedDecoder(pub Box<dyn Decoder>);

#[async_trait]
impl Decoder for FramedDecoder {
    fn follow_columns(&mut self) {
        self.0.follow_columns();
    }

    async fn decode(&mut self, messages: &Frames) -> Result<Decoded> {
        let Objects { frames, indexes, failed } = Objects::of(messages);
        let mut decoded = self.0.decode(&frames).await?;
        decoded.frames.iter_mut().for_each(|index| *index = indexes[*index as usize] as u32);
        decoded.failed.iter_mut().for_each(|(index, _)| *index = indexes[*index]);
        decoded.failed.extend(failed);
        decoded.failed.sort_by_key(|(index, _)| *index);
        Ok(decoded)
    }
}
