//! Messages that follow their length as a varint, as Java's `writeDelimitedTo` writes them.

use tailrace_core::framing::{Scan, Scanner};
use tailrace_core::{Error, Result};

use super::wire::Cursor;

const MAX_VARINT_BYTES: usize = 10;

#[derive(Default)]
pub(super) struct Delimited {
    /// What is still to come of a message that is being spilled.
    owed_bytes: usize,
}

impl Scanner for Delimited {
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
            let mut cursor = Cursor { rest };
            let (length, body) = match cursor.varint() {
                Ok(length) => (usize::try_from(length).unwrap_or(usize::MAX), cursor.rest),
                // Nothing tells where the next message begins, so all the rest is one bad record.
                Err(_) if rest.len() >= MAX_VARINT_BYTES => (usize::MAX, rest),
                Err(_) if scan.has_ended() && !rest.is_empty() => {
                    scan.reject(rest.len(), Error::invalid("the input ends within a message's length"));
                    scan.advance(1);
                    break;
                }
                Err(_) => break,
            };
            let prefix_bytes = rest.len() - body.len();
            if length > scan.max_record_bytes() {
                scan.spill(0);
                scan.skip(prefix_bytes);
                self.owed_bytes = length;
                continue;
            } else if length <= body.len() {
                scan.skip(prefix_bytes);
                scan.record(length);
            } else if scan.has_ended() {
                let message = format!("the input ends after {} of the message's {length} bytes", body.len());
                scan.skip(prefix_bytes);
                scan.reject(body.len(), Error::invalid(message));
            } else {
                break;
            }
            scan.advance(1);
        }
        Ok(())
    }
}
