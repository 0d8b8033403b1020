//! Stages that are computed once for several readers: a shared plan, and the rows of an input that gives upserts.

use std::collections::BTreeMap;

use datafusion_common::Result;
use tailrace_changes::{Expiry, materialize};
use tailrace_core::{Feed, Input, Stage};

use crate::lower::{Lowering, Needed, only};
use crate::message::refusal;
use crate::shared::Shared;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Share {
    Plan(usize),
    Port(usize),
    Table(String),
}

#[derive(Default)]
pub(crate) struct Shares {
    /// The columns that their readers have asked for.
    pub(crate) wanted: BTreeMap<Share, Needed>,
    feeds: BTreeMap<Share, Feed>,
}

impl Shares {
    /// For lowering the same plan again.
    pub(crate) fn anew(self) -> Self {
        Self { feeds: BTreeMap::new(), ..self }
    }
}

/// The stage of a share. The first reader has `make` add it, with all the columns that are wanted so far.
pub(super) fn share(
    lowering: &mut Lowering,
    share: Share,
    needed: &Needed,
    make: impl FnOnce(&mut Lowering, &Needed) -> Result<Feed>,
) -> Result<Feed> {
    let wanted = lowering.shares.wanted.entry(share.clone()).or_default();
    wanted.extend(needed);
    let wanted = wanted.clone();
    if !lowering.shares.feeds.contains_key(&share) {
        let feed = make(lowering, &wanted)?;
        lowering.shares.feeds.insert(share.clone(), feed);
    }
    Ok(lowering.shares.feeds[&share])
}

pub(super) fn shared(lowering: &mut Lowering, shared: &Shared, needed: &Needed) -> Result<Feed> {
    share(lowering, Share::Plan(shared.id()), needed, |lowering, wanted| {
        let step = lowering.step(&shared.input, wanted)?;
        Ok(if shared.properties.is_updating { lowering.feed_changes(step) } else { lowering.feed(step) })
    })
}

/// An upsert does not say which row it replaces, so the columns that the query reads are kept for each key.
pub(super) fn materialized(lowering: &mut Lowering, input: &Input, key: &[usize], needed: &Needed) -> Result<Feed> {
    share(lowering, Share::Port(input.port), needed, |lowering, wanted| {
        let kept = wanted.iter().chain(key).copied().collect();
        let plan = materialize(&only(&input.schema, &kept), key, lowering.ttl.map_or(Expiry::Never, Expiry::Idle));
        lowering.reads.entry(input.port).or_default().extend(kept);
        Ok(lowering.add(Stage::new(plan.map_err(refusal)?, vec![Feed::Port(input.port)])))
    })
}
