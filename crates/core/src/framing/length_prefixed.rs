//! Records that follow their length: 4 bytes, big-endian.

use super::{Scan, Scanner};
use crate::{Error, Result};

const PREFIX_BYTES: usize = 4;

#[derive(Default)]
pub(super) struct LengthPrefixed {
    /// What is still to come of a record that is being spilled.
    owed_bytes: usize,
}

impl Scanner for LengthPrefixed {
    fn scan(&mut self, scan: &mut Scan<'_>) -> Result<()> {
        while !scan.is_full() {
            let rest = scan.rest();
            if scan.is_spilling() {
                let length = self.owed_bytes.min(rest.len());
                self.owed_bytes -= length;
                if self.owed_bytes > 0 && !scan.has_ended() {
                    scan.spill(length);
                    break;
                }
                scan.record(length);
                scan.advance(1);
                continue;
            }
            let Some((prefix, body)) = rest.split_first_chunk::<PREFIX_BYTES>() else {
                if scan.has_ended() && !rest.is_empty() {
                    scan.reject(rest.len(), Error::invalid("the input ends within a record's length prefix"));
                    scan.advance(1);
                }
                break;
            };
            let length = u32::from_be_bytes(*prefix) as usize;
            if length > scan.max_record_bytes() {
                scan.spill(0);
                scan.skip(PREFIX_BYTES);
                self.owed_bytes = length;
                continue;
            } else if length <= body.len() {
                scan.skip(PREFIX_BYTES);
                scan.record(length);
            } else if scan.has_ended() {
                let message = format!("the input ends after {} of the record's {length} bytes", body.len());
                scan.skip(PREFIX_BYTES);
                scan.reject(body.len(), Error::invalid(message));
            } else {
                break;
            }
            scan.advance(1);
        }
        Ok(())
    }
}
