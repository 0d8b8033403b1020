//! Some messages of the selected topics, from which the format infers the columns. This blocks, and commits no offset.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};
use tailrace_core::{Error, Frames, Result};

use super::bound::Bound;
use super::partitions::name;
use super::plan::Plan;
use super::selection::Extent;
use crate::fetcher::{self, Fetcher};
use crate::watch::serve;

/// Following the columns finds what a sample misses, so it can be small.
const MOST_PARTITIONS: usize = 32;
/// For each end of the partitions, shared between them.
const MESSAGES: usize = 4096;
const BYTES: usize = 8 << 20;
const PATIENCE: Duration = Duration::from_secs(10);

/// Columns drift over time, so the sample is of the oldest messages and of the newest.
pub(super) fn discover(plan: &Plan) -> Result<SchemaRef> {
    let config = fetcher::config(&plan.cluster, plan.group.as_deref().unwrap_or("tailrace-sample"));
    let mut extents = plan.selection.survey(&plan.cluster.client(&config)?)?;
    plan.first_ends.get_or_init(|| extents.iter().map(|it| (name(&it.topic, it.number), it.high)).collect());
    extents.retain(|extent| extent.low < extent.high);
    let step = extents.len().div_ceil(MOST_PARTITIONS).max(1);
    let extents = Vec::from_iter(extents.iter().step_by(step));

    let (mut oldest, mut newest) = (Vec::new(), Vec::new());
    if !extents.is_empty() {
        let read = |start: &dyn Fn(&Extent) -> i64| {
            let starts = extents.iter().map(|it| (&*it.topic, it.number, Offset::Offset(start(it))));
            read(Fetcher::new(plan.cluster.client(&config)?, starts)?, &extents)
        };
        newest = read(&|extent| extent.low.max(extent.high - (MESSAGES / extents.len()) as i64))?;
        if plan.start != Bound::Latest || newest.is_empty() {
            oldest = read(&|extent| extent.low)?;
        }
    }
    match (oldest.is_empty() && newest.is_empty(), plan.ends()) {
        (true, true) => Err(Error::fatal("there is no message to tell the columns from: add a `schema` to the source")),
        (true, false) => Err(Error::unavailable("there is no message yet to tell the columns from, and no `schema`")),
        (false, _) => plan.reader.format().infer(&[Frames::from_iter(oldest), Frames::from_iter(newest)]),
    }
}

/// The first values that `fetcher` gives of each partition.
fn read(mut fetcher: Fetcher, extents: &[&Extent]) -> Result<Vec<Vec<u8>>> {
    let (consumer, what) = (fetcher.consumer().clone(), "sample the messages");
    // For each partition that is not done: where it ends, and how many messages and bytes it has given.
    let mut open = HashMap::<_, _>::from_iter(extents.iter().map(|it| (name(&it.topic, it.number), (it.high, 0, 0))));
    let (mut values, mut heard) = (Vec::new(), Instant::now());
    while !open.is_empty() {
        let Some(message) = fetcher.peek() else {
            serve(&consumer);
            if heard.elapsed() >= PATIENCE {
                return Err(consumer.context().failure(what, Code::RequestTimedOut, "no answer"));
            }
            std::thread::sleep(Duration::from_millis(2));
            continue;
        };
        if let Some(code) = message.event().filter(|code| *code != Code::PartitionEOF) {
            return Err(consumer.context().failure(what, code, message.description()));
        }
        let partition = name(message.topic(), message.partition());
        if let Some((high, count, bytes)) = open.get_mut(&partition) {
            if let Some(value) = message.value().filter(|_| message.event().is_none()) {
                (*count, *bytes) = (*count + 1, *bytes + value.len());
                values.push(value.to_vec());
            }
            let is_full = *count >= MESSAGES / extents.len() || *bytes >= BYTES / extents.len();
            if is_full || message.event().is_some() || message.offset() + 1 >= *high {
                let mut done = TopicPartitionList::new();
                done.add_partition(message.topic(), message.partition());
                consumer.pause(&done).map_err(Error::fatal)?;
                open.remove(&partition);
            }
            heard = Instant::now();
        }
        fetcher.advance();
    }
    Ok(values)
}
