//! The `kafka` source. It assigns itself partitions and starts each where the state says; it joins no group. In a
//! cluster each shard has an instance, which reads its share of the partitions.

mod bound;
mod metadata;
mod partitions;
mod plan;
mod reading;
mod sample;
mod selection;
mod tombstones;

use std::sync::{Arc, OnceLock};

use arrow::datatypes::Schema;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::format::FormatOption;
use tailrace_core::framing::{MessageOptions, Reader};
use tailrace_core::options::{List, Period};
use tailrace_core::{Delivery, Error, Mode, Operator, PlanError, Planning, Result, Sharing, SourcePlan, schema};

use super::aside::aside;
use super::cluster::{Cluster, ClusterOptions};
use super::key_format;
use bound::{Bound, BoundOption};
pub(super) use partitions::first_reader;
use plan::{OnGap, Plan};
use reading::Reading;
use selection::Selection;
use tombstones::WithTombstones;

/// Reads Kafka topics, one record a message. The default `format` is `json`.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct KafkaSource {
    #[serde(flatten)]
    cluster: ClusterOptions,
    /// One or more topics. One that starts with `^` is a regular expression.
    topic: List<String>,
    /// The columns that a message's key holds. It makes the topic an updating stream, in which a message replaces the
    /// row of its key and a tombstone deletes it. With the metadata `op`, the stream is an append-only log of those.
    #[serde(default)]
    key: List<String>,
    /// The format of a tombstone's key. The default is plain text for one column, and `json` for several.
    key_format: Option<FormatOption>,
    /// Reads only these partitions of each topic.
    #[serde(default)]
    partitions: List<u16>,
    /// The consumer group that positions are reported to. The default is made of the pipeline's names and its state's id.
    group: Option<String>,
    /// Where it begins a topic that has no position in state: `earliest` (the default), `latest`, a time,
    /// `{offsets: {PARTITION: OFFSET}}` or `{group: NAME}`.
    start: Option<BoundOption>,
    /// Where the input ends: `end` for the offsets at the start of the run, or before a time, `offsets` or a `group`'s.
    until: Option<BoundOption>,
    /// What to do when a position is no longer in its partition, as after retention has deleted unread messages.
    #[serde(default)]
    on_gap: OnGap,
    /// How often to look for new partitions, and for new topics that match.
    #[serde(default = "default_refresh")]
    refresh: Period,
    #[serde(flatten)]
    messages: MessageOptions,
}

fn default_refresh() -> Period {
    Period::seconds(30)
}

/// The source of an exchange's `topic`, in which a gap would be lost rows.
pub(super) fn of_exchange(cluster: Cluster, topic: String, reader: Reader) -> Result<SourcePlan> {
    let selection = Selection::new(&[topic], &[]).map_err(Error::fatal)?;
    let (start, on_gap, refresh, frames) = (Bound::Earliest, OnGap::Stop, default_refresh().0, reader.clone());
    let (group, until, has_key, first_ends) = (None, None, false, OnceLock::new());
    let plan = Arc::new(Plan { cluster, selection, group, start, until, on_gap, refresh, reader, has_key, first_ends });
    Ok(SourcePlan::new(move || Reading::new(plan.clone())).frames(frames).commits())
}

impl Operator for KafkaSource {
    const TYPE: &'static str = "kafka";
    type Plan = SourcePlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SourcePlan, PlanError> {
        if self.group.as_ref().is_some_and(|group| group.is_empty() || group.contains('\0')) {
            return Err(PlanError::new("this is not a group's name").hint("leave it out for the default").at("group"));
        }
        let [start, until] = [self.start, self.until].map(|option| option.filter(BoundOption::is_set));
        let (reader, ends) = (self.messages.plan(cx, Some("json"))?, until.is_some());
        let (key, is_plain) = (self.key.0, self.key_format.is_none());
        let reads_changes = reader.format().reads_changes();
        if reads_changes && !key.is_empty() {
            let error = PlanError::new("the format's events say what changes, so the key is an option of the format");
            return Err(error.hint("write `format: {type: debezium, key: id}`").at_key("key"));
        }
        let key_format = match key.len() {
            0 if is_plain => None,
            0 => return Err(key_format::without_key()),
            1 if is_plain => None,
            _ => Some(key_format::plan(cx, self.key_format.as_ref())?),
        };
        let values = reader.format().clone();
        let format =
            if reads_changes { values } else { Arc::new(WithTombstones { values, key: key.clone(), key_format }) };
        let selection = Selection::new(&self.topic, &self.partitions).map_err(|error| error.at("topic"))?;
        let bound = |name: &str, option: Option<BoundOption>, words: &[(&str, Bound)]| {
            option.map(|option| option.plan(words, &selection).map_err(|error| error.at(name))).transpose()
        };
        let start = bound("start", start, &[("earliest", Bound::Earliest), ("latest", Bound::Latest)])?;
        let (start, until) = (start.unwrap_or(Bound::Earliest), bound("until", until, &[("end", Bound::Latest)])?);
        if until.as_ref().is_some_and(|until| start.is_after(until)) {
            return Err(PlanError::new("`until` is before `start`").at("until"));
        }
        let plan = Arc::new(Plan {
            cluster: self.cluster.plan(cx)?,
            selection,
            group: self.group,
            start,
            until,
            on_gap: self.on_gap,
            refresh: self.refresh.0,
            reader,
            has_key: !key.is_empty(),
            first_ends: OnceLock::new(),
        });
        let (probed, sampled) = (plan.clone(), plan.clone());
        let source = SourcePlan::new(move || Reading::new(plan.clone()))
            .probe(move || {
                let plan = probed.clone();
                aside(move || plan.probe(None).map(drop))
            })
            .discover(move || {
                let plan = sampled.clone();
                aside(move || sample::discover(&plan))
            })
            .frames(Reader::new(format))
            .guarantee(Delivery::ExactlyOnce, "its offsets are kept in state")
            .ends(ends)
            .sharing(if ends { Err("a cluster's input cannot end, as `until` asks") } else { Ok(Sharing::Splits) })
            .commits();
        let fields = metadata::fields().into_iter().filter(|(name, _)| !reads_changes || *name != metadata::OP);
        let source = fields.fold(source, |source, (name, kind)| source.metadata(name, kind));
        Ok(if reads_changes {
            source
        } else {
            source.changes(move |columns, metadata| mode(columns, metadata, &key, is_plain))
        })
    }
}

/// What the rows mean, given the source's columns and the fields of metadata that the pipeline asks for.
fn mode(columns: &Schema, metadata: &[&str], key: &[String], is_plain: bool) -> Result<Mode, PlanError> {
    if key.is_empty() {
        return Ok(Mode::Append);
    }
    let key = schema::columns(columns, key).map_err(|error| error.at("key"))?;
    if let ([column], true) = (&key[..], is_plain)
        && columns.field(*column).data_type().is_nested()
    {
        let error = PlanError::new(format_args!("`{}` has no plain text", columns.field(*column).name()));
        return Err(error.hint("set `key_format: json`").at("key"));
    }
    Ok(if metadata.contains(&metadata::OP) { Mode::Append } else { Mode::Upsert { key } })
}
