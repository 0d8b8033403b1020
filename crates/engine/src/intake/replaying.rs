//! How dead letters enter a run again, with or without the chunks of its sources around them.

use std::sync::Arc;

use tailrace_core::Result;

use super::Intake;
use crate::job::{Replayed, Ticket, Work};
use crate::lineage::Reading;
use crate::replay::{Page, RequestChanges};

impl Intake {
    /// Has a page's jobs, the letters that it keeps, and the front that follows them all in one epoch.
    pub async fn admit_again(&self, Page { jobs, mut kept, front, mut outcome }: Page, reading: Reading) -> Result<()> {
        self.failures.room().await;
        if !jobs.is_empty() {
            self.buffers_have_room().await;
        }
        // No cut can come while this is held.
        let ticket = Arc::new(Ticket { _credits: self.acquire(1).await?, _timing: None });
        let entered = &mut *self.entered.lock();
        for job in jobs {
            if let Some(name) = self.finished_step(&job, &entered.1.ended) {
                let why = format!("`{name}` has finished with its input; replay them while the pipeline is stopped");
                outcome.hold(why, job.letters.len());
                kept.extend(job.letters);
            } else {
                self.failures.count_replayed(&job.letters);
                self.push(entered, job, reading, None, ticket.clone());
            }
        }
        kept.into_iter().for_each(|(rank, letter)| self.failures.carry(entered.0.epoch, rank, letter));
        entered.0.front = Some(front);
        entered.0.requests.outcome.add(outcome);
        Ok(())
    }

    /// A processor that a job would reach, and that takes no more rows because all of its sources have `ended`.
    fn finished_step(&self, job: &Replayed, ended: &[bool]) -> Option<&str> {
        let first = if let Work::Rows { reader, .. } = job.work { reader } else { job.node };
        let steps = self.graph.nodes.iter().enumerate().skip(first).filter(|_| ended.contains(&true));
        let finished = steps.filter(|(_, node)| node.processor().is_some()).find(|(index, _)| {
            let fed_by = self.graph.upstream(*index);
            fed_by.contains(&first)
                && self.graph.sources().all(|(source, ..)| ended[source] || !fed_by.contains(&source))
        });
        finished.map(|(_, node)| node.operator())
    }

    /// Changes what this epoch's manifest will say of requests, and gives the epoch.
    pub fn note_requests(&self, change: impl FnOnce(&mut RequestChanges)) -> u64 {
        let (entered, _) = &mut *self.entered.lock();
        change(&mut entered.requests);
        entered.epoch
    }
}
