//! Calling a function for some rows, and finding those at fault when a whole request fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use parking_lot::RwLock;
use serde_json::Value;
use tailrace_core::function::Answers;
use tailrace_core::options::Period;
use tailrace_core::{Error, Result};

use crate::child::{Limit, Lost};
use crate::message::Message;
use crate::pool::Pool;
use crate::{arguments, batch, results};

/// A request to a function of rows is sized to take about this long, so that only a row that hangs meets the timeout.
const REQUEST_TIME: Duration = Duration::from_millis(100);
/// The objects of more rows than this would not stay in the processor's cache.
const MAX_REQUEST_ROWS: usize = 4096;

/// What all calls of a function share.
pub(crate) struct Callee {
    pub result: DataType,
    pub takes_batches: bool,
    pub timeout: Duration,
    /// `None` unless the function is open.
    pub pool: RwLock<Option<Arc<Pool>>>,
}

/// One call in a query.
pub(crate) struct Caller {
    pub callee: Arc<Callee>,
    pub head: Value,
    pub request_rows: AtomicUsize,
}

/// A request that has failed as a whole.
struct Failure {
    error: Error,
    /// The size of the parts in which to ask again, unless all of its rows are to fail.
    part_rows: Option<usize>,
}

impl Caller {
    pub fn answer(&self, rows: &RecordBatch) -> Result<Answers> {
        let pool = self.callee.pool.read().clone().ok_or_else(|| Error::fatal("it is not open"))?;
        let (mut pieces, mut failed) = (Vec::<ArrayRef>::new(), Vec::new());
        // The ends of the parts that are to be asked for again, with the first one last.
        let (mut start, mut ends) = (0, Vec::new());
        while start < rows.num_rows() {
            let most = if self.callee.takes_batches { usize::MAX } else { self.request_rows.load(Ordering::Relaxed) };
            let end = ends.pop().unwrap_or_else(|| rows.num_rows().min(start.saturating_add(most)));
            match self.request(&pool, &rows.slice(start, end - start))? {
                Ok(answers) => {
                    pieces.push(answers.values);
                    failed.extend(answers.failed.into_iter().map(|(row, error)| (start + row, error)));
                }
                Err(Failure { part_rows: Some(part_rows), .. }) if end - start > 1 => {
                    ends.extend((start..end).step_by(part_rows).map(|first| end.min(first + part_rows)).rev());
                    continue;
                }
                Err(Failure { error, .. }) => {
                    pieces.push(new_null_array(&self.callee.result, end - start));
                    failed.extend((start..end).map(|row| (row, error.clone())));
                }
            }
            start = end;
        }
        let values = concat(&Vec::from_iter(pieces.iter().map(|piece| piece.as_ref())))?;
        Ok(Answers { values, failed })
    }

    fn request(&self, pool: &Pool, rows: &RecordBatch) -> Result<Result<Answers, Failure>> {
        let (Callee { result, takes_batches, timeout, .. }, count) = (&*self.callee, rows.num_rows());
        let mut head = self.head.clone();
        head["rows"] = count.into();
        let mut request = Message::new(&head);
        match takes_batches {
            true => batch::write(rows, &mut request)?,
            false => rows.columns().iter().try_for_each(|column| arguments::write(column, &mut request))?,
        }

        let is_cancelled = || self.callee.pool.read().is_none();
        let limit = Limit { time: *timeout, is_cancelled: &is_cancelled };
        let (mut child, began) = (pool.take(limit)?, Instant::now());
        // A function of batches costs as much for one row as for many, and a function of rows should see each seldom.
        let part_rows = Some(if *takes_batches { count.div_ceil(2) } else { 1 });
        let mut reply = match child.ask(&request, limit) {
            Ok(reply) => reply,
            Err(Lost::Cancelled) => return Err(Error::fatal("the run has ended")),
            Err(Lost::Ended(why)) => return Ok(Err(Failure { error: Error::record(why), part_rows })),
            Err(Lost::Timeout) => {
                let error = Error::record(format_args!("it took longer than its `timeout` of {}", Period(*timeout)));
                // A search in halves would wait for the timeout at each step.
                return Ok(Err(Failure { error, part_rows: part_rows.filter(|_| !takes_batches) }));
            }
        };
        pool.give_back(child);
        let pace = REQUEST_TIME.min(*timeout / 4).div_duration_f64(began.elapsed()) * count as f64;
        self.request_rows.store((pace as usize).clamp(1, MAX_REQUEST_ROWS), Ordering::Relaxed);

        if let Some(reason) = reply.error.take() {
            return Ok(Err(Failure { error: reason.into(), part_rows }));
        }
        let answers = match takes_batches {
            true => batch::read(&mut reply, result),
            false => results::read(&mut reply, result, count).map(|values| {
                let failed = reply.failed.into_iter().map(|(row, reason)| (row, Error::from(reason))).collect();
                Answers { values, failed }
            }),
        };
        match answers {
            Ok(answers) if answers.values.len() != count => Err(Error::fatal("Python answered for other rows")),
            Ok(answers) => Ok(Ok(answers)),
            Err(error) if error.is_about_a_record() => Ok(Err(Failure { error, part_rows: None })),
            Err(error) => Err(error),
        }
    }
}
