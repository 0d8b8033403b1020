//! Setting a test up, and running it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tailrace_core::format::Format;
use tailrace_core::host::{Opaque, PlannedProcessor};
use tailrace_core::{Error, Kind, Mode, PlanError, TablePlan, Takes, changes};
use tailrace_engine::{ADAPTER, Graph, NodeRole, RunOptions, SourceNode, SourceTable, read_dead_letters};
use tokio::time::Instant;

use super::faults::Fault;
use super::feed::Playing;
use super::store::MemoryStore;
use super::swap::{check_name, operators};
use super::{Collector, Feed, Outcome, Subject, Test, collector, feed};
use super::{swap, tables};
use crate::builder::Assembly;
use crate::file::include::TESTS;
use crate::plan::Found;
use crate::{PipelineError, Report};

fn mistake(error: PlanError) -> PipelineError {
    PipelineError::Mistake(error.to_string())
}

/// Has each collected sink that takes a changelog unasked, as `stdout` does, hold the result instead.
fn expect_results(graph: &mut Graph, assembly: &Assembly, real: &BTreeSet<String>) -> Result<(), PlanError> {
    for index in 0..graph.nodes.len() {
        let (before, [adapter, node, ..]) = graph.nodes.split_at_mut(index) else { break };
        let gives_log = adapter.kind == ADAPTER && !adapter.mode().is_updating();
        let name = node.operator().to_owned();
        let NodeRole::Sink(sink) = &mut node.role else { continue };
        if !gives_log || real.contains(&name) || assembly.tree["sinks"][&name]["changelog"] == true {
            continue;
        }
        let from = &before[adapter.inputs[0].node];
        let (batches, mode) = (from.columns(adapter.inputs[0].stream), from.mode_of(adapter.inputs[0].stream));
        adapter.role =
            NodeRole::Processor(tailrace_changes::result(&batches, &mode, false, Default::default())?.into_inner());
        sink.schema = changes::columns(&batches);
    }
    Ok(())
}

/// A source that gives what a processor would, with the columns that its readers were planned for.
fn as_source(plan: &PlannedProcessor, feed: &Feed, json: Arc<dyn Format>) -> Result<SourceNode, PlanError> {
    if !plan.mode.is_updating() || !plan.streams.is_empty() {
        let error = PlanError::new("a test can give rows to a processor only if its one output is updating");
        return Err(error.hint("give them to the source that it reads"));
    }
    let schema = changes::columns(&plan.schema);
    let hidden = plan.schema.fields().iter().skip(schema.fields().len());
    let metadata = Vec::from_iter(hidden.map(|field| field.as_ref().clone()));
    let playing = Playing { json, reader: None, metadata: metadata.clone(), mode: plan.mode.clone() };
    let metadata = metadata.into_iter().map(|field| (field.clone(), field.name().clone())).collect();
    let plan = feed.clone().plan(playing).into_inner();
    Ok(SourceNode { plan, schema, inferred: false, metadata, max_rate: None })
}

impl Test {
    pub(super) async fn perform(&self) -> Result<Outcome, PipelineError> {
        let mut assembly = match &self.subject {
            Subject::Built(pipeline) => pipeline.assemble()?,
            Subject::File(path, registry) => Assembly::of_file(path, &self.overrides, registry.clone())?,
        };
        assembly.tree.shift_remove(TESTS);
        let outcome = async {
            let real = self.swap_operators(&mut assembly).map_err(mistake)?;
            let mut graph = self.plan(&mut assembly).await?;
            expect_results(&mut graph, &assembly, &real).map_err(mistake)?;
            let sinks = self.stand_in(&mut graph, &real).map_err(mistake)?;
            self.run_graph(graph, sinks).await
        };
        outcome.await.map_err(|error| assembly.masked(error))
    }

    /// Gives the names of the operators that are to run as the pipeline then has them.
    fn swap_operators(&self, assembly: &mut Assembly) -> Result<BTreeSet<String>, PlanError> {
        let operators = operators(assembly);
        let can_be_given = |name: &String| {
            let is_its_table = |found: &swap::Found| {
                !found.options["tables"].is_null() && name.starts_with(&format!("{}.", found.name))
            };
            operators.iter().any(|found| found.kind != Kind::Sink && (found.name == *name || is_its_table(found)))
        };
        for name in self.given.keys().filter(|name| !can_be_given(name)) {
            check_name(&operators, Some(Kind::Source), name)?;
        }
        self.kept.iter().try_for_each(|name| check_name(&operators, None, name))?;
        for fault in &self.faults {
            check_name(&operators, fault.on_commit.then_some(Kind::Sink), &fault.operator)?;
        }

        let mut real = BTreeSet::from_iter(self.kept.clone());
        for swap in &self.swaps {
            real.extend(swap.apply(&operators, assembly)?);
        }
        for found in operators {
            if [feed::TYPE, collector::TYPE].iter().any(|in_memory| found.options["type"] == *in_memory) {
                real.insert(found.name);
            } else if matches!(found.kind, Kind::Source | Kind::Table)
                && !real.contains(&found.name)
                && !self.given.contains_key(&found.name)
                && tables::given(&found.name, &self.given).is_empty()
            {
                let error =
                    PlanError::new(format_args!("the test gives the {} `{}` no records", found.kind, found.name));
                return Err(error.hint("use `given`, `swap`, or `keep` to really read it"));
            }
        }
        Ok(real)
    }

    async fn plan(&self, assembly: &mut Assembly) -> Result<Graph, PipelineError> {
        let (first, mut found) = (assembly.plan(&Found::new())?, Found::new());
        for (name, source) in &first.undeclared {
            if let Some(discover) =
                source.discover.as_ref().filter(|_| self.samples_files && source.discovery_reads_files)
                && let Ok(columns) = discover().await
            {
                found.insert(name.clone(), columns);
                continue;
            }
            if source.has_tables && !self.kept.contains(name) {
                let columns =
                    tables::infer(name, tables::given(name, &self.given), assembly, &*first.planned.graph.json).await;
                found.insert(name.clone(), columns.map_err(|error| error.context(name))?);
                continue;
            }
            let columns = match (self.given.get(name), &source.discover) {
                (Some(feed), _) => feed.infer(&*first.planned.graph.json, source.reader.as_ref()).await,
                (None, Some(discover)) => discover().await,
                (None, None) => continue,
            };
            let columns = columns.map_err(|error| error.context(name))?;
            // Given rows hold the metadata too.
            let is_own = |at: &usize| !assembly.is_metadata(name, columns.field(*at).name());
            let own = Vec::from_iter((0..columns.fields().len()).filter(is_own));
            found.insert(name.clone(), columns.project(&own).map_err(Error::from)?.into());
        }
        Ok(assembly.plan(&found)?.planned.graph)
    }

    /// Puts feeds, collectors and faults into a planned graph, and gives the collectors.
    fn stand_in(&self, graph: &mut Graph, real: &BTreeSet<String>) -> Result<BTreeMap<String, Collector>, PlanError> {
        let mut sinks = BTreeMap::<_, Collector>::new();
        let is_updating = Vec::from_iter(graph.nodes.iter().map(|node| node.mode().is_updating()));
        for node in graph.nodes.iter_mut().chain(&mut graph.dead_letters) {
            // A test may well give nothing but bad records, which would otherwise be taken for a wrong pipeline.
            node.on_error.written = true;
            let (is_real, is_part) = (real.contains(node.operator()), node.name != node.operator());
            match (&mut node.role, self.given.get(&node.name)) {
                (NodeRole::Source(source), _) if !node.tables.is_empty() && !is_real => {
                    let feeds = tables::given(&node.name, &self.given).into_iter().map(|(_, feed)| feed).collect();
                    tables::stand_in(&mut source.plan, &node.tables, feeds, |SourceTable { source, .. }| {
                        let metadata = source.metadata.iter().map(|(field, _)| field.clone()).collect();
                        Playing { json: graph.json.clone(), reader: None, metadata, mode: source.plan.mode.clone() }
                    });
                }
                (NodeRole::Sink(sink), _) if !is_real && (is_part || sink.plan.tables.len() > 1) => {
                    tables::discard(sink)
                }
                (NodeRole::Source(source), Some(feed)) => {
                    let metadata = source.metadata.iter().map(|(field, _)| field.clone()).collect();
                    let (reader, mode) = (source.plan.reader.clone(), source.plan.mode.clone());
                    let playing = Playing { json: graph.json.clone(), reader, metadata, mode };
                    source.plan = feed.clone().plan(playing).into_inner();
                }
                (NodeRole::Processor(plan), Some(feed)) => {
                    let source = as_source(plan, feed, graph.json.clone()).map_err(|error| error.at(&node.name))?;
                    (node.role, node.inputs) = (NodeRole::Source(source), Vec::new());
                }
                (NodeRole::Sink(sink), _) if !is_real => {
                    let table = sink.tables()[0].clone();
                    let applies_changes =
                        table.takes == Takes::ChangesByKey && node.inputs.iter().any(|edge| is_updating[edge.node]);
                    let (collector, key) = (sinks.entry(node.name.clone()).or_default(), table.key);
                    sink.plan =
                        collector.plan(graph.json.clone(), &sink.schema, key.filter(|_| applies_changes))?.into_inner();
                }
                _ => {}
            }
            if !self.faults.is_empty() && matches!(node.role, NodeRole::Source(_)) {
                Fault::none().inject(&mut node.role);
            }
            // The last to be injected is the first to strike.
            let faults = self.faults.iter().rev().filter(|fault| fault.operator == node.name);
            faults.for_each(|fault| fault.inject(&mut node.role));
        }
        for table in &mut graph.tables {
            // A test runs on one thread and a virtual clock, where a join cannot wait for its table.
            table.plan.version = None;
            if let Some(feed) = self.given.get(&table.name) {
                let reader = table.plan.source.reader.clone();
                let playing = Playing { json: graph.json.clone(), reader, metadata: Vec::new(), mode: Mode::Append };
                table.plan = TablePlan::whole(feed.clone().plan(playing)).into_inner();
            }
        }
        Ok(sinks)
    }

    async fn run_graph(&self, graph: Graph, sinks: BTreeMap<String, Collector>) -> Result<Outcome, PipelineError> {
        let (store, started) = (Arc::new(MemoryStore::default()), Instant::now());
        let (workers, starts_at) = (self.workers, self.starts_at);
        let options = RunOptions {
            workers,
            store: Some(store.clone()),
            threads: false,
            probes: false,
            starts_at,
            ..Default::default()
        };
        let columns = graph.operators().filter_map(|node| match &node.role {
            NodeRole::Source(source) => Some((node.name.clone(), changes::columns(&source.output()))),
            NodeRole::Sink(sink) => Some((node.name.clone(), sink.schema.clone())),
            NodeRole::Processor(_) => None,
        });
        let of_sources = graph.sources().flat_map(|(_, node, _)| {
            node.tables.iter().flat_map(|SourceTable { name, source }| {
                [name.table.clone(), name.to_string()]
                    .map(|name| (format!("{}.{name}", node.name), changes::columns(&source.output())))
            })
        });
        let tables = graph.tables.iter().map(|table| (table.name.clone(), table.schema.clone())).chain(of_sources);
        let (columns, json) = (columns.chain(tables).collect(), graph.json.clone());
        if let Some(time) = self.stop_after {
            let stop = options.stop.clone();
            tokio::spawn(async move {
                tokio::time::sleep(time).await;
                stop.cancel();
            });
        }
        let report = Report::of_running(graph, options).await?;
        let (elapsed, mut dead_letters) = (started.elapsed(), Vec::new());
        read_dead_letters(&*store, |letter| {
            dead_letters.push(letter);
            Ok(())
        })
        .await?;
        Ok(Outcome { dead_letters, report, elapsed, sinks, columns, json })
    }
}
