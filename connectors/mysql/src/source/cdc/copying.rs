//! The copies of a `cdc` source's tables, and where the log takes over from them.

use tailrace_core::Result;

use super::boundaries::SnapshotBoundary;
use super::follower::Follower;
use crate::binlog::Position;
use crate::rows::RowLayout;
use crate::source::copier::{Copier, Job, Piece};
use crate::source::pages::Progress;

impl Follower {
    /// Copies each table that needs it. A survey must have come just before.
    pub async fn copy(&mut self) -> Result<()> {
        let jobs = self.jobs().await?;
        if jobs.iter().any(|job| job.progress.rows == 0 && self.cascades.is_child(&job.layout.table)) {
            let known_from = self.tables.values().map(|table| table.known_from).max().unwrap_or_default();
            self.cascades.look_from(&self.binlog, known_from, self.state.at, &self.output.cx.operator).await?;
        }
        let settled = Position::settled(&mut self.connection).await?;
        self.measure_lag().await?;

        let (server, case) = (&self.binlog.server, self.binlog.case);
        let (mut copier, mut stale) = (Copier::start(server, case, Some(&self.binlog), &self.output, jobs), None);
        while let Some((index, layout, piece)) = copier.next().await? {
            let name = &layout.table;
            let Some(table) = self.tables.get_mut(name) else { continue };
            match piece {
                Piece::Begun(at) => match table.copy.as_ref().filter(|progress| !progress.after.is_empty()) {
                    Some(Progress { after, .. }) => {
                        table.boundaries.extend(at.map(|at| SnapshotBoundary { after: after.clone(), at }));
                    }
                    None => {
                        table.given_from = at.unwrap_or(settled);
                        if self.output.is_updating {
                            self.output.clear(index, name)?;
                        }
                    }
                },
                Piece::Rows(built, progress) => {
                    self.output.push_copied(index, name, built, progress.rows);
                    table.copy = Some(progress);
                }
                Piece::Done(until) => {
                    (table.copy, table.copied_until) = (None, until.unwrap_or(settled));
                    self.state.copied_until = self.state.copied_until.max(table.copied_until);
                }
                Piece::Stale(error) => stale = Some(error),
            }
            self.changed.insert(name.clone());
            if self.output.is_full() || self.output.has_records() && copier.pieces.is_empty() {
                self.send().await?;
            }
        }
        if stale.is_none() {
            (self.needs_survey, self.state.is_first_copy) = (false, false);
        }
        self.send().await?;
        stale.map_or(Ok(()), Err)
    }

    async fn jobs(&mut self) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        for (name, table) in &mut self.tables {
            let shape = table.newest_shape().clone();
            let Some(progress) = &mut table.copy else { continue };
            if shape.key.is_empty() && self.output.is_updating {
                *progress = Progress::default();
            }
            let ((index, fields), charsets) = (self.planned.require(name)?, &self.cdc.plan.charsets);
            let layout = RowLayout::new(&mut self.connection, charsets, (name, &shape), &fields).await?;
            jobs.push(Job { table: index, layout, progress: progress.clone() });
        }
        Ok(jobs)
    }
}
