//! What the workers of a run have in common besides the graph: each processor's stages, and the watermark generators.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use tailrace_core::host::{Make, PlannedProcessor};
use tailrace_core::{Context, Feed, Result, Stage};

use crate::graph::{Graph, Node};
use crate::keyed::{KeyedStage, SavingStage, StageStart};
use crate::keyed_state::{StoredKeyed, StoredStage, TimeProgress};
use crate::migration::Migrating;
use crate::run_options::Share;
use crate::state::{CONCURRENT_WRITES, Manifest, Missed, State};
use crate::supervisor::{Supervisor, answer};
use crate::threads::Threads;
use crate::watermark::stored::StoredWatermarks;
use crate::watermark::{Alignment, WatermarkGenerator};

/// One stage of a processor.
pub struct SharedStage {
    pub plan: PlannedProcessor,
    pub feeds: Vec<Feed>,
    /// `None` if each worker has an instance of its own.
    pub keyed: Option<KeyedStage>,
}

/// The maps are by node.
pub struct Shared {
    graph: Arc<Graph>,
    pub stages: BTreeMap<usize, Vec<SharedStage>>,
    pub generators: BTreeMap<usize, WatermarkGenerator>,
    /// Where the last run left each stateful node.
    pub resumed: BTreeMap<usize, TimeProgress>,
    /// For the nodes whose state lacks some earlier rows.
    pub missed: BTreeMap<usize, Missed>,
    pub alignment: Alignment,
    /// See [`Share::shard`].
    pub shard: (usize, usize),
}

impl Shared {
    /// Starts the keyed instances, and waits until they are open. `contexts` has that of each processor.
    pub async fn start(
        graph: Arc<Graph>,
        state: &State,
        contexts: &BTreeMap<usize, Context>,
        share: Share,
        (threads, supervisor): (&Threads, &Supervisor),
    ) -> Result<Self> {
        let (mut stages, mut generators) = (BTreeMap::new(), BTreeMap::new());
        let (mut resumed, mut missed) = (BTreeMap::new(), BTreeMap::new());
        for (index, node) in graph.nodes.iter().enumerate() {
            let stored = state.decided().operators.get(&node.name);
            if let Some(cx) = contexts.get(&index) {
                let keyed = stored.and_then(|stored| stored.keyed.as_ref());
                let mut cx = cx.clone();
                let exchange = node.inputs.first().and_then(|edge| graph.nodes[edge.node].exchange.as_ref());
                cx.shard = exchange.map_or(share.shard.0, |exchange| exchange.partition_of(share.shard));
                let started = start_stages(node, &cx, keyed, state, &share, (threads, supervisor)).await;
                stages.insert(index, started.map_err(|error| error.context(&node.name))?);
                resumed.extend(keyed.map(|keyed| (index, keyed.progress)));
            }
            if let Some(options) = &node.event_time {
                let stored = stored.and_then(|stored| stored.watermarks.as_ref());
                generators.insert(index, WatermarkGenerator::new(&graph, index, options, stored));
            }
            missed.extend(stored.and_then(|stored| Some((index, stored.missed?))));
        }
        Ok(Self { alignment: Alignment::new(&graph), graph, stages, generators, resumed, missed, shard: share.shard })
    }

    /// Begins to save the watermark generators and the keyed state. No job may be in flight.
    pub async fn save(&self, is_last: bool, keeps_state: bool) -> Saving {
        let mut saving = Saving { generators: Vec::new(), nodes: Vec::new() };
        for (index, node) in self.graph.nodes.iter().enumerate().filter(|_| keeps_state) {
            if let Some(generator) = self.generators.get(&index) {
                saving.generators.push((node.name.clone(), generator.store(&self.graph).await));
            }
            let stages = self.stages.get(&index).into_iter().flatten().filter(|stage| is_stateful(&stage.plan));
            let stages =
                stages.filter_map(|stage| Some((stage.plan.layouts.clone(), stage.keyed.as_ref()?.save(is_last))));
            let stages = Vec::from_iter(stages);
            if !stages.is_empty() {
                saving.nodes.push(SavingNode { name: node.name.clone(), fingerprints: node.fingerprints(), stages });
            }
        }
        saving
    }
}

fn is_stateful(plan: &PlannedProcessor) -> bool {
    matches!(plan.make, Make::Stateful(..))
}

async fn start_stages(
    node: &Node,
    cx: &Context,
    stored: Option<&StoredKeyed>,
    state: &State,
    share: &Share,
    (threads, supervisor): (&Threads, &Supervisor),
) -> Result<Vec<SharedStage>> {
    let (files, resumed) = (&state.run_files(&node.name, share.budget.clone()), stored.map(|stored| stored.progress));
    let mut stored_stages = stored.iter().flat_map(|stored| &stored.stages);
    let (mut logs, mut stages) = (stored.iter().flat_map(|stored| &stored.logs), Vec::new());
    for Stage { plan, feeds, .. } in node.stages() {
        let (stored, log) = if is_stateful(&plan) { (stored_stages.next(), logs.next()) } else { (None, None) };
        let keyed =
            KeyedStage::start(&plan, StageStart { node, cx, files, resumed, stored, threads, supervisor }).await;
        if let (Some(keyed), Some(log)) = (&keyed, log) {
            let migration = plan.migration.as_deref().map(|migration| Migrating { migration, shards: share.shard.1 });
            keyed.restore(cx, log, migration).await?;
        }
        stages.push(SharedStage { plan, feeds, keyed });
    }
    Ok(stages)
}

/// The watermark generators and the keyed state as of a cut.
pub struct Saving {
    /// Each with its node's name.
    generators: Vec<(String, StoredWatermarks)>,
    nodes: Vec<SavingNode>,
}

struct SavingNode {
    name: String,
    fingerprints: Vec<String>,
    /// Each with its layouts.
    stages: Vec<(Vec<String>, SavingStage)>,
}

impl Saving {
    /// Makes the new runs durable, and gives their size.
    pub async fn add_to(self, manifest: &mut Manifest) -> Result<u64> {
        for (name, generator) in self.generators {
            manifest.operator(&name).watermarks = Some(generator);
        }
        let (mut persisting, mut new_bytes) = (Vec::new(), 0);
        for SavingNode { name, fingerprints, stages } in self.nodes {
            let mut keyed = StoredKeyed { version: StoredKeyed::VERSION, fingerprints, ..StoredKeyed::default() };
            for (layouts, instances) in stages {
                let mut stage = StoredStage { layouts, ..StoredStage::default() };
                for instance in instances {
                    let (saved, progress) = answer(instance).await;
                    keyed.progress = keyed.progress.latest(progress);
                    (stage.next_id, new_bytes) = (stage.next_id.max(saved.next_id), new_bytes + saved.new_bytes);
                    for (run, file) in saved.runs {
                        stage.runs.push(run);
                        let name = name.clone();
                        persisting.push(async move { file.persist().await.map_err(|error| error.context(name)) });
                    }
                }
                keyed.stages.push(stage);
            }
            let state = manifest.operator(&name);
            (state.keyed, state.state_files) = (Some(keyed), Default::default());
        }
        futures::stream::iter(persisting).buffer_unordered(CONCURRENT_WRITES).try_collect::<()>().await?;
        Ok(new_bytes)
    }
}
