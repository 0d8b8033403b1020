//! A sink whose rows name their topics. Each batch is split into one for each topic, which is then written as a table's
//! would be.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{AsArray, UInt32Array};
use arrow::compute::{cast, take_record_batch};
use arrow::datatypes::DataType;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::format::{Encoder, Encoding, Writer};
use tailrace_core::host::Rejections;
use tailrace_core::{Batch, Error, Input, PlanError, Result, schema};

use super::plan::{Plan, Topic};
use super::tables::Layout;
use super::target::{self, Limits};
use crate::aside::aside;
use crate::topics;

/// How long a topic that cannot be written is taken to stay so.
const REFUSAL_LASTS: Duration = Duration::from_secs(1);

#[derive(Debug, Deserialize, JsonSchema)]
pub(super) struct TopicColumn {
    /// The text column that names each row's topic.
    pub column: String,
    /// Whether that column is left out of the message's value.
    #[serde(default)]
    pub omit: bool,
    /// The most topics that one run writes to. A row for a further one is a dead letter.
    #[serde(default = "default_max_topics")]
    #[schemars(range(min = 1))]
    pub max_topics: usize,
}

fn default_max_topics() -> usize {
    1000
}

/// What plans a topic when its first row comes.
pub(super) struct Routing {
    pub layout: Layout,
    pub input: Input,
    pub column: usize,
    pub max_topics: usize,
}

/// The topics that an instance has met, each under the index that its batches have as their table.
#[derive(Default)]
pub(super) struct Router {
    routes: IndexMap<String, Route>,
    refusals: HashMap<String, (Instant, Error)>,
}

struct Route {
    topic: Arc<Topic>,
    /// Set if the format differs between topics, as with a registry's subjects. Otherwise the workers encode the rows.
    encoding: Option<(Writer, Box<dyn Encoder>)>,
    /// `None` until the brokers have been asked again.
    limits: Option<Limits>,
}

/// Passes the rejections of some rows on to the batch that they were taken from.
struct Subset(Batch, UInt32Array);

impl Rejections for Subset {
    fn reject(&self, row: usize, error: Error) {
        self.0.reject(self.1.value(row) as usize, error);
    }
}

impl TopicColumn {
    pub fn index(&self, input: &Input) -> Result<usize, PlanError> {
        let index = schema::column(&input.schema, &self.column)?;
        match input.schema.field(index).data_type() {
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Ok(index),
            kind => Err(PlanError::new(format_args!("`{}` is a {}", self.column, schema::type_name(kind)))
                .hint("make text of it in a query")),
        }
    }
}

impl Routing {
    fn check_name(&self, name: Option<&str>) -> Result<()> {
        let column = self.input.schema.field(self.column).name();
        let name = name.ok_or_else(|| Error::invalid(format_args!("`{column}` is null, so the row has no topic")))?;
        if topics::is_internal(name) || name == self.layout.epoch_topic {
            return Err(Error::invalid(format_args!("the topic `{name:.249}` is for Kafka's or tailrace's own use")));
        }
        topics::check_name(name).map_err(Error::invalid)
    }

    fn route(&self, name: &str, limits: Limits) -> Result<Route> {
        let (topic, writer) = self.layout.topic(&self.input, name.to_owned()).map_err(Error::fatal)?;
        let encoder = self.layout.differs_by_topic(&self.input).then(|| writer.encoder()).transpose()?;
        Ok(Route { topic: topic.into(), encoding: encoder.map(|encoder| (writer, encoder)), limits: Some(limits) })
    }
}

impl Router {
    /// The smallest batch that one of its topics takes.
    pub fn batch_bytes(&self) -> Option<usize> {
        self.routes.values().filter_map(|route| Some(route.limits?.batch_bytes)).min()
    }

    /// After a failure, any topic may be gone or have other limits.
    pub fn forget_limits(&mut self) {
        self.routes.values_mut().for_each(|route| route.limits = None);
    }

    /// Rejects the rows that can go to no topic, and gives the others by topic.
    pub async fn split(
        &mut self,
        plan: &Arc<Plan>,
        routing: &Routing,
        batch: &Batch,
    ) -> Result<Vec<(Arc<Topic>, Limits, Batch)>> {
        let names = cast(batch.rows().column(routing.column), &DataType::Utf8)?;
        let mut groups = IndexMap::<Option<&str>, Vec<u32>>::new();
        names.as_string::<i32>().iter().zip(0..).for_each(|(name, row)| groups.entry(name).or_default().push(row));
        let named = groups.keys().filter(|name| routing.check_name(**name).is_ok()).flatten();
        self.look_up(plan, routing, named.copied().collect()).await?;

        let mut parts = Vec::new();
        for (name, rows) in groups {
            let reject = |error: Error| rows.iter().for_each(|row| batch.reject(*row as usize, error.clone()));
            let refused = |name: &str| self.refusals.get(name).map(|(_, error)| error.clone());
            if let Some(error) = routing.check_name(name).err().or_else(|| refused(name?)) {
                // The row that such a delete takes away was a dead letter already.
                if !batch.deletes() {
                    reject(error);
                }
            } else if let Some((index, _, route)) = name.and_then(|name| self.routes.get_full_mut(name)) {
                let part = route.take(batch, rows).await?.zip(route.limits);
                parts.extend(part.map(|(part, limits)| (route.topic.clone(), limits, part.for_table(index))));
            } else {
                let (name, most) = (name.unwrap_or_default(), routing.max_topics);
                reject(Error::invalid(format_args!("`{name}` would be one topic more than `max_topics`, {most}")));
            }
        }
        Ok(parts)
    }

    /// Gives each of `names` its limits or a refusal, but for those past `max_topics`.
    async fn look_up(&mut self, plan: &Arc<Plan>, routing: &Routing, mut names: Vec<&str>) -> Result<()> {
        self.refusals.retain(|_, (since, _)| since.elapsed() < REFUSAL_LASTS);
        loop {
            let is_unsettled = |name: &&str| {
                !self.refusals.contains_key(*name) && self.routes.get(*name).is_none_or(|route| route.limits.is_none())
            };
            names.retain(is_unsettled);
            // Only a topic that is created must be counted before the brokers are asked.
            let room = routing.max_topics - self.routes.len();
            let (mut asked, new): (Vec<&str>, Vec<&str>) = names.iter().partition(|it| self.routes.contains_key(**it));
            asked.extend(new.into_iter().take(if plan.create || room == 0 { room } else { usize::MAX }));
            if asked.is_empty() {
                return Ok(());
            }
            let has_key = routing.layout.has_key(&routing.input);
            let (plan, owned) = (plan.clone(), Vec::from_iter(asked.iter().map(|name| name.to_string())));
            let found = aside(move || target::inspect_each(&plan, &owned, has_key)).await?;
            for (name, limits) in asked.into_iter().zip(found) {
                let has_room = self.routes.len() < routing.max_topics;
                match (limits, self.routes.get_mut(name)) {
                    (Err(error), _) => drop(self.refusals.insert(name.to_owned(), (Instant::now(), error))),
                    (Ok(limits), Some(route)) => route.limits = Some(limits),
                    (Ok(limits), None) if has_room => {
                        self.routes.insert(name.to_owned(), routing.route(name, limits)?);
                    }
                    (Ok(_), None) => {}
                }
            }
        }
    }
}

impl Route {
    /// Some rows of a batch as a batch of their own, less those that cannot be encoded.
    async fn take(&mut self, batch: &Batch, rows: Vec<u32>) -> Result<Option<Batch>> {
        let mut rows = UInt32Array::from(rows);
        let mut taken = take_record_batch(batch.rows(), &rows)?;
        let (encoded, failed) = match &mut self.encoding {
            _ if batch.deletes() => Default::default(),
            Some((writer, encoder)) => writer.encode(&mut **encoder, &taken, 0).await?,
            None => {
                let mut copies = Encoding::new(None, 0);
                for record in rows.values().iter().map(|row| batch.encoded().get(*row as usize)) {
                    copies.record(|out| {
                        out.extend_from_slice(record);
                        Ok(())
                    });
                }
                copies.finish()
            }
        };
        if !failed.is_empty() {
            failed.iter().for_each(|(at, error)| batch.reject(rows.value(*at) as usize, error.clone()));
            let passed = (0..rows.len()).filter(|at| failed.binary_search_by_key(at, |(at, _)| *at).is_err());
            rows = UInt32Array::from_iter_values(passed.map(|at| rows.value(at)));
            taken = take_record_batch(batch.rows(), &rows)?;
        }
        let part = || Batch::new(taken, encoded, Arc::new(Subset(batch.clone(), rows.clone())));
        Ok((!rows.is_empty()).then(part).map(|part| part.deleting(batch.deletes())))
    }
}
