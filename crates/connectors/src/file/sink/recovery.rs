//! Putting a folder right after a crash.
//!
//! Files that were open at the last commit are cut back to it and finished, and any begun since are deleted. Nothing
//! becomes visible here: that waits for the run's first commit, so a crash during recovery finds the same files again.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use serde_json::Value;
use tailrace_core::{Context, Error, Result};

use super::disk::{self, Disk};
use super::open_file::{OpenFile, Staging, lost};
use super::plan::Folder;
use super::single;
use super::spill::{self, Restored};
use super::state::{OpenState, State};

/// Returns the whole files that are yet to be made visible.
pub(super) async fn recover(plan: &Folder, cx: &Context, disk: &mut Disk, saved: &[Value]) -> Result<Vec<String>> {
    let staging = Staging::new(cx);
    let mut roots = BTreeSet::from([plan.root.clone()]);
    let mut finished = Vec::new();
    for state in State::read(saved)? {
        match state {
            State::File(file) => single::leave(disk, &plan.base, &file)?,
            State::Folder(folder) => {
                let mut spilled = spill::restore(cx, &folder).await?;
                finished.extend(folder.finished);
                for file in folder.open {
                    let restored = spilled.remove(&file.id).unwrap_or_default();
                    finished.push(finish(plan, &staging, disk, file, restored)?);
                }
                roots.insert(folder.root);
            }
        }
    }
    let wanted: HashSet<&str> = finished.iter().filter_map(|path| path.rsplit('/').next()).collect();
    let unwanted = |name: &str| staging.visible_name(name).is_some_and(|name| !wanted.contains(name));
    roots.iter().try_for_each(|root| disk::sweep(&plan.base.join(root), &unwanted))?;
    Ok(finished)
}

/// The pipeline may have been edited since, so a file is finished with its own columns and format, not the plan's.
fn finish(plan: &Folder, staging: &Staging, disk: &mut Disk, state: OpenState, spilled: Restored) -> Result<String> {
    let staged = staging.path(&plan.base.join(&state.path));
    if disk::size(&staged)?.unwrap_or(0) < state.size_bytes {
        return Err(lost(&staged));
    }
    let mut writing = None;
    if let Some(groups) = state.groups {
        if spilled.notes.len() as u64 != groups {
            return Err(Error::fatal(format_args!("the state of the unfinished file {} is damaged", state.path)));
        }
        let extension = Path::new(&state.path).extension().unwrap_or_default();
        // With no rows left to write, any columns will do.
        let schema =
            spilled.rows.first().map_or_else(|| arrow::datatypes::Schema::empty().into(), |rows| rows.schema());
        if let Some(format) = plan.formats.iter().find(|format| extension == format.extension()) {
            writing = format.file_writing(&schema).map_err(Error::fatal)?;
        }
        if writing.is_none() {
            let path = state.path;
            return Err(Error::fatal(format_args!(
                "{path} is unfinished: run once more with the format that began it"
            )));
        }
    }
    disk.cut_back(&staged, state.size_bytes)?;
    let mut file = OpenFile::new(state.id, state.path, staged);
    file.written_bytes = state.size_bytes;
    file.notes = spilled.notes;
    spilled.rows.into_iter().try_for_each(|rows| file.waiting.push(rows))?;
    file.finish(disk, writing.as_deref())
}
