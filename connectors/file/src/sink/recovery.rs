//! Putting a folder right after a crash.
//!
//! Files that were open at the last commit are made whole as of that commit. What else the earlier run left is swept
//! away only by this run's first commit, so a crash during recovery finds the same files again.

use std::collections::BTreeSet;
use std::path::Path;

use arrow::datatypes::Schema;
use serde_json::Value;
use tailrace_core::format::FileSoFar;
use tailrace_core::{Context, Error, Result};

use super::disk::Disk;
use super::names::Names;
use super::plan::Folder;
use super::single;
use super::spill::{self, Restored};
use super::stage::{Leftover, Stage};
use super::state::{OpenState, State};

pub(super) struct Recovered {
    /// The whole files that are yet to be made visible.
    pub finished: Vec<String>,
    /// The folders in which earlier runs may have left others.
    pub roots: BTreeSet<String>,
}

pub(super) async fn recover(
    plan: &Folder,
    cx: &Context,
    stage: &mut dyn Stage,
    names: &mut Names,
    saved: &[Value],
) -> Result<Recovered> {
    let mut recovered = Recovered { finished: Vec::new(), roots: BTreeSet::from([plan.root.clone()]) };
    for state in State::read(saved)? {
        match state {
            State::File(file) => {
                let mut disk = Disk::new(1);
                single::leave(&mut disk, &plan.base, &file)?;
                disk.sync().await?;
            }
            State::Result(_) => {}
            State::Folder(folder) if !stage.reaches(&folder.root) => folder.check_is_done()?,
            State::Folder(folder) => {
                let mut spilled = spill::restore(cx, &folder).await?;
                stage.restore(folder.uploads);
                recovered.finished.extend(folder.finished);
                for file in &folder.open {
                    let mut restored = spilled.remove(&file.id).unwrap_or_default();
                    let (parent, name) = file.path.split_at(file.path.rfind('/').map_or(0, |slash| slash + 1));
                    let new_path = format!("{parent}{}", names.next(name.split_once('.').unwrap_or_default().1).1);
                    let ending = ending(plan, file, &mut restored)?;
                    let held = restored.held_before(file.size_bytes);
                    let file = Leftover { path: &file.path, size_bytes: file.size_bytes, held, ending: &ending };
                    recovered.finished.push(stage.conclude(file, new_path).await?);
                }
                recovered.roots.insert(folder.root);
            }
        }
    }
    Ok(recovered)
}

/// The pipeline may have been edited since, so a file is finished with its own columns and format, not the plan's.
fn ending(plan: &Folder, file: &OpenState, spilled: &mut Restored) -> Result<Vec<u8>> {
    let (path, mut ending) = (&file.path, Vec::new());
    let Some(groups) = file.groups else { return Ok(ending) };
    if spilled.notes.len() as u64 != groups {
        return Err(Error::fatal(format_args!("the state of the unfinished file {path} is damaged")));
    }
    let extension = Path::new(path).extension().unwrap_or_default();
    // With no rows left to write, any columns will do.
    let schema = spilled.rows.first().map_or_else(|| Schema::empty().into(), |rows| rows.schema());
    let format = plan.formats.iter().find(|format| extension == format.extension());
    let Some(writing) = format.map(|format| format.file_writing(&schema)).transpose().map_err(Error::fatal)?.flatten()
    else {
        return Err(Error::fatal(format_args!("{path} is unfinished: run once more with the format that began it")));
    };
    if !spilled.rows.is_empty() {
        let group = writing.group(FileSoFar::new(file.size_bytes, &spilled.notes), &spilled.rows);
        let group = group.map_err(|error| error.context(path))?;
        ending.extend_from_slice(&group.bytes);
        spilled.notes.push(group.note);
    }
    let so_far = FileSoFar::new(file.size_bytes + ending.len() as u64, &spilled.notes);
    ending.extend_from_slice(&writing.ending(so_far).map_err(|error| error.context(path))?);
    Ok(ending)
}
