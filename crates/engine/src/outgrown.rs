//! Sources whose input has outgrown their columns. The run then stops them all, commits, and ends, to be planned again.
//!
//! A database's source says so before it gives the first record that needs other columns. For a file or a topic only
//! the decoder can tell, by which time later chunks have entered too. They all pass a gate in their order, which stays
//! shut from that chunk on, and their positions are not committed.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;
use tailrace_core::Delivery;
use tokio_util::sync::CancellationToken;

use crate::ordered_lock::OrderedLock;
use crate::{Graph, RunOptions};

#[derive(Default)]
pub struct Outgrown {
    /// Whether the caller plans again, and the next plan can go on from this one's state.
    pub can_plan_again: bool,
    /// Stops the sources.
    pub stop: CancellationToken,
    /// By node, the sources whose decoders follow their input.
    gates: BTreeMap<usize, OrderedLock<()>>,
    /// By node, the columns that are needed, and the sequence number of the first chunk that is left unread.
    needed: Mutex<BTreeMap<usize, (SchemaRef, u64)>>,
}

impl Outgrown {
    pub fn new(graph: &Graph, options: &RunOptions, stop: &CancellationToken) -> Self {
        let can_plan_again = options.plans_again && options.store.is_some() && options.replay.is_none();
        // Opening such a source anew would lose what is sent meanwhile.
        let may_lose = graph.sources().any(|(.., source)| source.plan.guarantee.delivery == Delivery::AtMostOnce);
        let following = graph.sources().filter(|(.., source)| {
            let reads_again =
                source.plan.guarantee.delivery == Delivery::ExactlyOnce && source.plan.max_pending.is_none();
            can_plan_again && !may_lose && source.inferred && reads_again && !source.plan.clears
        });
        let gates = following.map(|(index, ..)| (index, OrderedLock::new(()))).collect();
        Self { can_plan_again, stop: stop.child_token(), gates, needed: Mutex::default() }
    }

    /// For the decoders of replayed letters, which no later plan could read again. It follows no columns.
    pub fn never() -> &'static Self {
        static NEVER: LazyLock<Outgrown> = LazyLock::new(Outgrown::default);
        &NEVER
    }

    pub fn follows(&self, source: usize) -> bool {
        self.gates.contains_key(&source)
    }

    /// Every job calls this for every source, with the columns that its chunk `needs` if it has one that needs others. It
    /// says whether that chunk goes on.
    pub async fn admits(&self, source: usize, sequence: u64, needs: Option<SchemaRef>) -> bool {
        let Some(gate) = self.gates.get(&source) else { return true };
        let _turn = gate.enter(sequence, true).await;
        needs.into_iter().for_each(|columns| self.need(source, columns, sequence));
        self.is_read(source, sequence)
    }

    /// Notes that a source needs other columns from the chunk with this sequence number on.
    pub fn need(&self, source: usize, columns: SchemaRef, sequence: u64) {
        let mut needed = self.needed.lock();
        if needed.get(&source).is_none_or(|(_, first)| sequence < *first) {
            needed.insert(source, (columns, sequence));
        }
        self.stop.cancel();
    }

    /// Whether the chunk with this sequence number counts as read.
    pub fn is_read(&self, source: usize, sequence: u64) -> bool {
        self.needed.lock().get(&source).is_none_or(|(_, first)| sequence < *first)
    }

    /// The columns that are needed, by source.
    pub fn columns(&self, graph: &Graph) -> BTreeMap<String, SchemaRef> {
        self.needed
            .lock()
            .iter()
            .map(|(node, (columns, _))| (graph.nodes[*node].name.clone(), columns.clone()))
            .collect()
    }
}
