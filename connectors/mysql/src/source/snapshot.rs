//! `mode: snapshot`: the rows that are there.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tailrace_core::{Error, Read, Result, SourcePlan};

use super::copier::{Copier, Job, Piece};
use super::output::{Output, key_of};
use super::pages::Progress;
use super::plan::{Plan, Planned};
use super::task::{Reading, Task};
use crate::catalog::Case;
use crate::rows::RowLayout;
use crate::shape::Shape;

/// Begins the key of each table's position.
const PREFIX: &str = "snapshot of ";

#[derive(Clone)]
struct Snapshot(Arc<Plan>);

#[derive(Serialize, Deserialize)]
struct Stored {
    /// The columns by which its rows are in order.
    order: String,
    /// Nothing once one of several tables has no key and has been read to its end. A later change to it is then no
    /// reason to refuse to go on with the others.
    progress: Option<Progress>,
}

pub(super) fn plan(plan: &Arc<Plan>) -> SourcePlan {
    let snapshot = Snapshot(plan.clone());
    SourcePlan::new(move || Task::new(snapshot.clone())).ends(true)
}

fn order(shape: &Shape) -> String {
    shape.names(&shape.key)
}

#[async_trait]
impl Reading for Snapshot {
    async fn open(&mut self) -> Result<()> {
        self.0.server.connect().await.map(drop)
    }

    async fn run(self, mut output: Output) -> Result<Read> {
        let (plan, planned) = (self.0, Planned::new(&output.cx));
        let mut connection = plan.server.connect().await?;
        let case = Case::of(&mut connection).await?;
        let mut shapes = plan.shapes(&mut connection, case).await?;
        for (name, shape) in &mut shapes {
            plan.fit(name, shape, planned.get(name).map(|(_, fields)| fields))?;
        }
        if let Some(columns) = plan.new_columns(&output.cx, shapes.iter())? {
            return Ok(Read::Columns(columns));
        }

        let mut jobs = Vec::new();
        for (name, shape) in shapes {
            let progress = match output.stored::<Stored>(&key_of(PREFIX, &name))? {
                Some(stored) if stored.order != order(&shape) => {
                    let (before, operator) = (stored.order, &output.cx.operator);
                    return Err(Error::fatal(format_args!(
                        "`{name}` was read in the order of ({before}), which is no longer its key: run with \
                         `--reset {operator}` to read it again"
                    )));
                }
                Some(Stored { progress: None, .. }) => continue,
                stored => stored.and_then(|stored| stored.progress).unwrap_or_default(),
            };
            let (table, fields) = planned.require(&name)?;
            let layout = RowLayout::new(&mut connection, &plan.charsets, (&name, &Arc::new(shape)), &fields).await?;
            jobs.push(Job { table, layout, progress });
        }
        drop(connection);

        let (mut copier, mut stale) = (Copier::start(&plan.server, case, None, &output, jobs), None);
        while let Some((table, layout, piece)) = copier.next().await? {
            let progress = match piece {
                Piece::Rows(built, progress) => {
                    output.push_copied(table, &layout.table, built, progress.rows);
                    Some(progress)
                }
                Piece::Done(_) if layout.shape.key.is_empty() && matches!(planned, Planned::Many(_)) => None,
                Piece::Begun(_) | Piece::Done(_) => continue,
                Piece::Stale(error) => {
                    stale = Some(error);
                    continue;
                }
            };
            output.store(key_of(PREFIX, &layout.table), Some(&Stored { order: order(&layout.shape), progress }));
            output.send(None).await?;
        }
        stale.map_or(Ok(Read::End), Err)
    }
}
