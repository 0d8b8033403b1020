//! The steps that lead from the source's position to the table's current snapshot.

use std::sync::Arc;

use tailrace_core::Error;

use super::position::Position;
use crate::catalog::Address;
use crate::spec::metadata::{Snapshot, TableMetadata};

pub enum Step {
    /// All rows of a snapshot, or of a table that has none.
    Copy(Option<Arc<Snapshot>>),
    /// The files that an `append` has added. Its parent may have expired.
    Append(Arc<Snapshot>),
    /// A `replace`, which changes no rows.
    Skip(Arc<Snapshot>),
    /// The difference between the files of two snapshots. One need not follow from the other.
    Compare(Arc<Snapshot>, Option<Arc<Snapshot>>),
}

/// The id of a snapshot that the next step needs, and that the table no longer has.
pub struct Expired(pub i64);

impl Step {
    /// The snapshot at its end.
    pub fn to(&self) -> Option<&Arc<Snapshot>> {
        match self {
            Self::Append(to) | Self::Skip(to) => Some(to),
            Self::Copy(to) | Self::Compare(_, to) => to.as_ref(),
        }
    }

    /// The id of its snapshot, if that is a `delete` and so adds no rows.
    pub fn deletion(&self) -> Option<i64> {
        self.compared_child().filter(|child| child.operation() == "delete").map(|child| child.snapshot_id)
    }

    /// Why the append-only source called `source` cannot take this step, which takes rows away.
    pub fn refusal(&self, table: &Address, source: &str) -> Error {
        let what = match (self.deletion(), self.compared_child()) {
            (Some(id), _) => format!("the snapshot {id} of `{table}` deletes rows"),
            (None, Some(child)) => format!("the snapshot {} of `{table}` overwrites rows", child.snapshot_id),
            (None, None) => format!(
                "`{table}` has lost rows or files that were read (it was rolled back or replaced, or its history \
                 has expired)"
            ),
        };
        let or_skip = if self.deletion().is_some() { ". To ignore deletes, set `skip_deletes: true`" } else { "" };
        Error::fatal(format_args!(
            "{what}, and the source is append-only. To follow such changes, set `mode: cdc` and run once with `--reset \
             {source}`{or_skip}"
        ))
    }

    /// Its snapshot, if it compares that with its parent.
    fn compared_child(&self) -> Option<&Snapshot> {
        let Self::Compare(from, Some(to)) = self else { return None };
        (to.parent_snapshot_id == Some(from.snapshot_id)).then_some(to)
    }

    fn between(table: &TableMetadata, from: Option<i64>, to: Option<&Arc<Snapshot>>) -> Result<Self, Expired> {
        let Some(from) = from else { return Ok(Self::Copy(to.cloned())) };
        Ok(match to.filter(|to| to.parent_snapshot_id == Some(from)) {
            Some(child) if child.operation() == "append" => Self::Append(child.clone()),
            Some(child) if child.operation() == "replace" => Self::Skip(child.clone()),
            _ => Self::Compare(table.snapshot(from).ok_or(Expired(from))?.clone(), to.cloned()),
        })
    }
}

/// The first is the step that `position` is in the middle of, if there is one.
pub fn steps(table: &TableMetadata, position: &Position) -> Result<Vec<Step>, Expired> {
    let (mut steps, mut from) = (Vec::new(), position.snapshot);
    if let Some(reading) = &position.reading {
        let to = reading.to.map(|id| table.snapshot(id).ok_or(Expired(id))).transpose()?;
        steps.push(Step::between(table, from, to)?);
        from = reading.to;
    }
    if from == table.current_snapshot_id {
        return Ok(steps);
    }
    let mut later = Vec::from_iter(table.ancestors(table.current_snapshot_id));
    match later.iter().position(|snapshot| from.is_some() && snapshot.parent_snapshot_id == from) {
        Some(child) => later.truncate(child + 1),
        // It is the first copy, or the table was rolled back, or the snapshots in between have expired.
        None => {
            steps.push(Step::between(table, from, table.current_snapshot())?);
            return Ok(steps);
        }
    }
    for snapshot in later.into_iter().rev() {
        steps.push(Step::between(table, from, Some(snapshot))?);
        from = Some(snapshot.snapshot_id);
    }
    Ok(steps)
}
