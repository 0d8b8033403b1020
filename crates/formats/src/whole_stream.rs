//! A stream that is one record, as the body of a request often is.

use tailrace_core::Result;
use tailrace_core::framing::{Scan, Scanner};

pub(crate) struct WholeStream {
    /// Whether a stream of no bytes is a record. That suits only one that is never resumed.
    pub may_be_empty: bool,
}

impl Scanner for WholeStream {
    fn scan(&mut self, scan: &mut Scan<'_>) -> Result<()> {
        let length = scan.rest().len();
        if !scan.has_ended() {
            if length > scan.max_record_bytes() || scan.is_spilling() {
                scan.spill(length);
            }
        } else if std::mem::take(&mut self.may_be_empty) || length > 0 || scan.is_spilling() {
            scan.record(length);
            scan.advance(1);
        }
        Ok(())
    }
}
