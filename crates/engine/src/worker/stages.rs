//! A processor's part of a job: its inputs through each of its stages.

use std::sync::Arc;

use arrow::array::RecordBatch;
use tailrace_core::host::{Emitted, Make};
use tailrace_core::{Error, Feed, Parents, Processor, Result};
use tokio::sync::{Mutex, mpsc};

use crate::Node;
use crate::failures::FailedRow;
use crate::job::{Job, Work};
use crate::keyed::{InstanceInput, InstanceRows, JobPart, KeyedStage, Reply, partition};
use crate::lineage::Traced;
use crate::processing::{Processed, Processing};
use crate::shared::SharedStage;
use crate::watermark::WatermarkAdvance;

/// Rows within a processor.
#[derive(Clone)]
pub struct Flow {
    pub rows: Traced,
    /// The input that they were made from, if any, and each one's row in it unless that is its own index.
    root: Option<(usize, Option<Arc<[u32]>>)>,
}

/// What a processor made in one round of a job.
#[derive(Default)]
pub struct Outcome {
    /// Each with its stream.
    pub made: Vec<(usize, Flow)>,
    /// For each input, its rows that failed.
    pub failed: Vec<Vec<FailedRow>>,
    /// Rows that failed, and are no input's.
    pub unmade: Vec<(Traced, Vec<FailedRow>)>,
    /// Whether it has done all its work for the job.
    pub is_done: bool,
}

pub struct Stages<'a> {
    pub index: usize,
    pub node: &'a Node,
    pub worker: usize,
    pub stages: Vec<StageSlot<'a>>,
}

pub struct StageSlot<'a> {
    stage: &'a SharedStage,
    /// This worker's own instance, unless the stage is keyed.
    own: Option<&'a Mutex<Box<dyn Processor>>>,
    /// Whether it has had all its input in this job, and the instances that still have replies to give.
    is_fed: bool,
    replies: Vec<mpsc::Receiver<Reply>>,
}

impl<'a> StageSlot<'a> {
    pub fn new(stage: &'a SharedStage, own: Option<&'a Mutex<Box<dyn Processor>>>) -> Self {
        Self { stage, own, is_fed: false, replies: Vec::new() }
    }

    fn is_done(&self) -> bool {
        self.is_fed && self.replies.is_empty()
    }
}

/// What a stage needs to know of the job.
struct StageRun<'a> {
    node: &'a Node,
    job: &'a Job,
    advance: &'a WatermarkAdvance,
    /// The instance that is to tick.
    ticks: Option<usize>,
    /// Whether the worker's own instance, or else every keyed one, is to finish.
    finishes: bool,
    /// Whether these are its last rows in the job.
    is_last: bool,
}

impl Flow {
    fn child(&self, rows: RecordBatch, parents: &Parents) -> Self {
        let root = self.root.as_ref().map(|(input, own)| match parents {
            Parents::Rows(parents) => {
                let root = |row: &u32| own.as_ref().map_or(*row, |own| own[*row as usize]);
                (*input, Some(parents.iter().map(root).collect()))
            }
            _ => (*input, own.clone()),
        });
        Self { rows: self.rows.children(rows, parents), root }
    }
}

impl Outcome {
    /// Charges rows of a flow to the input rows that they were made from.
    pub fn fail(&mut self, flow: &Flow, mut failed: Vec<FailedRow>) {
        match &flow.root {
            _ if failed.is_empty() => {}
            None => self.unmade.push((flow.rows.clone(), failed)),
            Some((input, rows)) => {
                if let Some(rows) = rows {
                    failed.iter_mut().for_each(|failed| failed.row = rows[failed.row] as usize);
                }
                let all = &mut self.failed[*input];
                all.extend(failed);
                all.sort_by_key(|failed| failed.row);
                all.dedup_by_key(|failed| failed.row);
            }
        }
    }
}

impl Stages<'_> {
    /// Runs one round. Each input has its port, and `is_last` says that no later round has any.
    pub async fn run(
        &mut self,
        inputs: &[(usize, &Traced)],
        is_last: bool,
        job: &Job,
        advance: &WatermarkAdvance,
    ) -> Result<Outcome> {
        let is_tick = matches!(job.work, Work::Tick) && job.origin.node == self.index;
        let mut outcome = Outcome { failed: inputs.iter().map(|_| Vec::new()).collect(), ..Outcome::default() };
        let mut by_stage: Vec<Vec<(usize, Flow)>> = Vec::new();
        for number in 0..self.stages.len() {
            let is_last = self.stages[number].stage.feeds.iter().all(|feed| match feed {
                Feed::Stage(earlier) => self.stages.get(*earlier).is_none_or(StageSlot::is_done),
                _ => is_last,
            });
            let StageSlot { stage, own, is_fed, replies } = &mut self.stages[number];
            let fed = fed(stage, inputs, &by_stage);
            let ticks = (is_last && is_tick && stage.plan.tick.is_some()).then_some(self.worker);
            let finishes = is_last
                && match &job.work {
                    Work::Finish { nodes, is_last } => nodes[self.index] && (*is_last || own.is_some()),
                    _ => false,
                };
            let run = StageRun { node: self.node, job, advance, ticks, finishes, is_last };
            let (processed, unprompted) = match (own, &stage.keyed) {
                _ if *is_fed => gather(replies, 0).await?,
                (Some(processor), _) => run.alone(stage, &mut **processor.lock().await, &fed).await?,
                (None, Some(keyed)) => {
                    *replies = run.send(stage, keyed, &fed).await?;
                    gather(replies, fed.len()).await?
                }
                (None, None) => return Err(Error::fatal("one of its stages is staged itself")),
            };
            *is_fed = is_last;

            let anew = |rows| Flow { rows: Traced::new(rows, job.origin.anew(self.index), None), root: None };
            let mut made = Vec::new();
            let flows = fed.iter().map(|(_, flow)| Some(flow)).chain([None]);
            for (flow, Processed { emitted, failed, unmade }) in flows.zip(processed.into_iter().chain([unprompted])) {
                for Emitted { stream, rows, parents } in emitted {
                    let parent = flow.filter(|_| !matches!(parents, Parents::None));
                    made.push((
                        stream,
                        parent.map_or_else(|| anew(rows.clone()), |flow| flow.child(rows.clone(), &parents)),
                    ));
                }
                if let Some(flow) = flow {
                    outcome.fail(flow, failed);
                }
                for (rows, error) in unmade {
                    let failed = (0..rows.num_rows()).map(|row| FailedRow { row, error: error.clone(), attempts: 1 });
                    outcome.fail(&anew(rows.clone()), failed.collect());
                }
            }
            by_stage.push(made);
        }
        (outcome.made, outcome.is_done) =
            (by_stage.pop().unwrap_or_default(), self.stages.iter().all(StageSlot::is_done));
        self.stages.iter_mut().filter(|_| outcome.is_done).for_each(|slot| slot.is_fed = false);
        Ok(outcome)
    }
}

/// What a stage reads in this job, each with its port.
fn fed(stage: &SharedStage, inputs: &[(usize, &Traced)], by_stage: &[Vec<(usize, Flow)>]) -> Vec<(usize, Flow)> {
    let mut fed = Vec::new();
    for (port, feed) in stage.feeds.iter().enumerate() {
        for (input, (_, rows)) in inputs.iter().enumerate().filter(|(_, (outer, _))| *feed == Feed::Port(*outer)) {
            fed.push((port, Flow { rows: (*rows).clone(), root: Some((input, None)) }));
        }
        if let Feed::Stage(earlier) = feed {
            fed.extend(by_stage.get(*earlier).into_iter().flatten().map(|(_, flow)| (port, flow.clone())));
        }
    }
    fed
}

impl StageRun<'_> {
    /// Gives what came of each flow, and what came of none.
    async fn alone(
        &self,
        stage: &SharedStage,
        processor: &mut dyn Processor,
        fed: &[(usize, Flow)],
    ) -> Result<(Vec<Processed>, Processed)> {
        let _working = self.node.gauges.working.start();
        let (processing, now) = (Processing { node: self.node, plan: &stage.plan }, self.job.metadata.now);
        let (mut processed, mut unprompted) = (Vec::new(), Processed::default());
        for (port, Flow { rows, .. }) in fed {
            let time = self.advance.before(now, rows.marks.clone());
            processed.push(processing.process(processor, *port, &rows.rows, time).await?);
        }
        if self.ticks.is_some() || (self.finishes && stage.plan.tick.is_some()) {
            unprompted = processing.tick(processor, self.advance.before(now, None)).await?;
        }
        if self.finishes {
            unprompted.add(processing.finish(processor, self.advance.before(now, None)).await?, None);
        }
        Ok((processed, unprompted))
    }

    /// Hands each keyed instance its part.
    async fn send(
        &self,
        stage: &SharedStage,
        keyed: &KeyedStage,
        fed: &[(usize, Flow)],
    ) -> Result<Vec<mpsc::Receiver<Reply>>> {
        let own = self.job.metadata.now;
        // A window of processing time must wait for what other shards made before its end.
        let (now, then) = self.advance.heard.filter(|_| self.node.detaches()).unwrap_or((own, own));
        let barrier = match self.job.work {
            Work::Barrier(kind) if self.is_last && stage.plan.at_barriers => Some(kind),
            _ => None,
        };
        let is_stateful = matches!(stage.plan.make, Make::Stateful(..));
        let advance = match barrier {
            // A later run may bring more changes, so the end of the input closes nothing at a barrier.
            Some(_) => Some((self.advance.without_end(), own)),
            None => (self.is_last && is_stateful && !stage.plan.at_barriers).then_some((*self.advance, then)),
        };
        let parts = (0..keyed.instances()).map(|number| {
            let ticks = self.ticks == Some(number) || (self.finishes && stage.plan.tick.is_some());
            let [tick, finish] = [ticks, self.finishes].map(|is_due| is_due.then(|| self.advance.before(now, None)));
            JobPart { inputs: Vec::new(), tick, finish, barrier, advance }
        });
        let mut parts = Vec::from_iter(parts);
        for (batch, (port, Flow { rows, .. })) in fed.iter().enumerate() {
            let key = match stage.plan.keys.get(port) {
                None if parts.len() > 1 => return Err(Error::fatal(format_args!("it has no key for its port {port}"))),
                key => key.map_or(&[][..], Vec::as_slice),
            };
            let time = self.advance.before(now, rows.marks.clone());
            for (own, part) in partition(&rows.rows, key, parts.len())?.into_iter().zip(&mut parts) {
                let Some(InstanceRows { rows, indexes }) = own else { continue };
                let time = indexes.as_ref().map_or_else(|| time.clone(), |indexes| time.of_rows(indexes));
                part.inputs.push(InstanceInput { batch, indexes, port: *port, rows, time });
            }
        }
        Ok(keyed.send(self.job.origin.sequence, parts, self.is_last).await)
    }
}

/// Takes the next reply of each instance, and keeps those that have more. Gives what came of each of so many batches,
/// and what came of none.
async fn gather(instances: &mut Vec<mpsc::Receiver<Reply>>, batches: usize) -> Result<(Vec<Processed>, Processed)> {
    let (mut processed, mut unprompted) =
        (Vec::from_iter((0..batches).map(|_| Processed::default())), Processed::default());
    let is_split = instances.len() > 1;
    for mut instance in std::mem::take(instances) {
        // An instance that is gone has failed, and the run ends with its error.
        let Some(reply) = instance.recv().await else { return std::future::pending().await };
        reply.processed.into_iter().for_each(|(batch, part)| processed[batch].add(part, None));
        unprompted.add(reply.unprompted, None);
        if reply.has_more {
            instances.push(instance);
        }
    }
    if is_split {
        processed = processed.into_iter().map(Processed::in_order).collect::<Result<_>>()?;
    }
    Ok((processed, unprompted))
}
