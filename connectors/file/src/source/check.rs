//! What `tailrace check` asks of the source: the start of a run, up to the first record.

use tailrace_core::{Context, Result};

use super::ledger::Ledger;
use super::open_file::OpenFile;
use super::plan::Files;
use super::survey::survey;

/// Opens the first file that is due, and each that would be resumed.
pub(super) fn check(files: &Files, cx: &Context) -> Result<()> {
    let mut ledger = Ledger::load(&cx.positions)?;
    for (index, work) in survey(files, &mut ledger, None, &cx.stop)?.work.iter().enumerate() {
        let known = ledger.files.get(&work.key);
        if index == 0 || known.is_some() {
            OpenFile::open(work, known, files, cx)?;
        }
    }
    Ok(())
}
