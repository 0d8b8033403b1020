//! A stream in another encoding, turned into UTF-8 before it is scanned.

use bytes::BytesMut;
use encoding_rs::{Decoder, DecoderResult, Encoding};

/// Stands for malformed input. No UTF-8 holds this byte, so the record around it can be found and failed.
pub(super) const MALFORMED: u8 = 0xFF;

pub(super) struct Transcoder {
    decoder: Decoder,
    finished: bool,
    /// The UTF-8 that is not yet scanned.
    pub text: BytesMut,
    /// The encoding's name, once something was malformed.
    pub malformed: Option<&'static str>,
}

impl Transcoder {
    pub fn new(encoding: &'static Encoding) -> Self {
        let decoder = encoding.new_decoder_with_bom_removal();
        Self { decoder, finished: false, text: BytesMut::new(), malformed: None }
    }

    /// Moves all of `raw` to `text`.
    pub fn drain(&mut self, raw: &mut BytesMut, ended: bool) {
        let (mut rest, mut block) = (&raw[..], [0; 4096]);
        while !self.finished {
            let (result, read, written) = self.decoder.decode_to_utf8_without_replacement(rest, &mut block, ended);
            self.text.extend_from_slice(&block[..written]);
            rest = &rest[read..];
            match result {
                DecoderResult::InputEmpty => {
                    self.finished = ended;
                    break;
                }
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => {
                    self.text.extend_from_slice(&[MALFORMED]);
                    self.malformed = Some(self.decoder.encoding().name());
                }
            }
        }
        raw.clear();
    }
}
