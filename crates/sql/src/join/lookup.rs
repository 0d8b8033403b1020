//! A stream joined with a table. Each row leaves in the job that it came in, so it keeps its parent and its time.

use std::sync::Arc;

use arrow::array::UInt32Array;
use datafusion_common::tree_node::TreeNode;
use datafusion_expr::Join;
use tailrace_core::{Error, Result};

use super::asking;
use super::layout::JoinLayout;
use super::misses::Misses;
use super::pairing::{BATCH_ROWS, Half, Pairing, Pairs};
use super::parts::parts;
use super::sides::{LEFT, sides};
use super::table::{Index, Scanned, View};
use crate::function::user::is_random;
use crate::keys::Keys;
use crate::lower::{Lowering, Needed};
use crate::message::refusal;
use crate::step::formula::Failures;
use crate::step::{Call, Rows, Step, Transform};

/// `stream` is the side that the stream is on.
pub(super) fn lower(
    lowering: &mut Lowering,
    join: &Join,
    stream: usize,
    scanned: &Scanned,
    needed: &Needed,
) -> datafusion_common::Result<Step> {
    let (layout, table) = (JoinLayout::new(join, parts(join).cloned().collect(), needed)?, 1 - stream);
    if sides(join)[table].exists(|plan| Ok(plan.expressions().iter().any(is_random)))? {
        let why = "is worked on once when it is read, so `now()` and `random()` would stand still";
        return Err(refusal(scanned.refusal(why, "use them in the join's `on`, or after it")));
    }
    let input = lowering.computed(sides(join)[stream], layout.named(stream))?;
    let asked = asking::asked(&scanned.table, sides(join)[table], layout.keys.iter().map(|key| &key[table]));
    let misses = Misses::new(&scanned.table, asked.clone());
    let view = Arc::new(View::new(&scanned.table, sides(join)[table], layout.named(table), layout.keys.len(), misses)?);
    let mut brought = [input.schema(), view.step.schema()];
    brought.rotate_left(stream);
    let pairing = layout.pairing(brought)?;

    lowering.views.push(view.clone());
    let lookup = LookupJoin { view, pairing, stream };
    if scanned.table.plan.lookup.is_none() {
        return Ok(input.then(lookup.pairing.output.clone(), lookup));
    }
    let plan = asking::plan(lookup, scanned, asked).map_err(refusal)?;
    let feed = lowering.feed(input);
    Ok(lowering.stage(plan, vec![feed]))
}

pub(super) struct LookupJoin {
    pub(super) view: Arc<View>,
    pub(super) pairing: Pairing,
    stream: usize,
}

/// Pairs, in the order of the stream's rows.
struct Matches {
    stream: Vec<u32>,
    table: Vec<u32>,
    /// So many of the first are known to meet the whole condition.
    sifted: usize,
}

impl LookupJoin {
    /// The first columns of `rows` are the key. `failures` are by parent.
    pub(super) fn probe(&self, index: &Index, rows: Rows, failures: &mut Failures) -> Result<Rows> {
        let (count, keys) = (rows.batch.num_rows(), Keys::new(&rows.batch.columns()[..self.view.key_columns])?);
        let mut matches = Matches { stream: Vec::with_capacity(count), table: Vec::with_capacity(count), sifted: 0 };
        for row in 0..count {
            for found in index.matches(keys.get(row)) {
                matches.stream.push(row as u32);
                matches.table.push(found);
            }
            if matches.stream.len() - matches.sifted >= BATCH_ROWS || row + 1 == count {
                self.sift(index, &rows, &mut matches, failures)?;
            }
        }
        let (stream, table) = match self.pairing.is_preserved[LEFT] {
            true => matches.with_unmatched(count),
            false => (matches.stream, matches.table.into()),
        };

        let each_once = stream.len() == count && stream.iter().copied().eq(0..count as u32);
        let (own, parents) = if each_once {
            (Half::All(&rows.batch), rows.parents)
        } else {
            let parents = stream.iter().map(|row| rows.parent(*row as usize)).collect();
            (Half::Picked(&rows.batch, stream.into()), Some(parents))
        };
        let pairs = Pairs::new(table.len(), self.stream, own, Half::Picked(&index.rows, table));
        Ok(Rows { batch: self.pairing.gather(&self.pairing.output, &pairs)?, parents })
    }

    /// Drops those of the newest pairs that do not meet the further condition.
    fn sift(&self, index: &Index, rows: &Rows, matches: &mut Matches, failures: &mut Failures) -> Result<()> {
        if self.pairing.condition.is_some() {
            let [stream, table] =
                [&mut matches.stream, &mut matches.table].map(|all| UInt32Array::from(all.split_off(matches.sifted)));
            let (own, other) = (Half::Picked(&rows.batch, stream.clone()), Half::Picked(&index.rows, table.clone()));
            let mut failed = Failures::default();
            let meets = self.pairing.test(&Pairs::new(stream.len(), self.stream, own, other), &mut failed)?;
            for (pair, _) in meets.iter().flatten().enumerate().filter(|(_, meets)| *meets == Some(true)) {
                matches.stream.push(stream.value(pair));
                matches.table.push(table.value(pair));
            }
            for (pair, error) in failed {
                failures.entry(rows.parent(stream.value(pair as usize) as usize)).or_insert(error);
            }
        }
        matches.sifted = matches.stream.len();
        Ok(())
    }
}

impl Matches {
    /// Adds a null for each of the stream's rows that has no pair.
    fn with_unmatched(self, rows: usize) -> (Vec<u32>, UInt32Array) {
        let (mut stream, mut table) = (Vec::with_capacity(rows), UInt32Array::builder(rows));
        let mut pairs = self.stream.into_iter().zip(self.table).peekable();
        for row in 0..rows as u32 {
            let mut next = || pairs.next_if(|(own, _)| *own == row).map(|(_, found)| found);
            for found in std::iter::once(next()).chain(std::iter::from_fn(next).map(Some)) {
                stream.push(row);
                table.append_option(found);
            }
        }
        (stream, table.finish())
    }
}

impl Transform for LookupJoin {
    fn describe(&self) -> Option<String> {
        Some(format!("join with `{}`", self.view.name))
    }

    fn apply(&self, rows: Rows, call: &mut Call<'_>) -> Result<Rows> {
        let missing = || Error::fatal(format_args!("the table `{}` was not loaded", self.view.name));
        let index = self.view.misses.complete(&self.view, self.view.current().ok_or_else(missing)?, &rows.batch)?;
        self.probe(&index, rows, &mut call.failures)
    }
}
