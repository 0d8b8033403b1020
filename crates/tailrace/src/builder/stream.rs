//! Rows on their way from one operator to the next, with the Rust type that they have.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tailrace_core::options::Period;

use super::blueprint::{OperatorSpec, Outlet, Section};
use super::chain::{Chain, OTHERS, Predicate};
use super::error::{AnyError, of_closure};
use super::record::convert::Record;
use super::{Configure, OnError, Pipeline, RowProcessor, Spec, by_row, projection};

/// Records of type `T` within a [`Pipeline`].
///
/// Consecutive closures are one operator, so the types between them need no serde. A record that fails in one is tried
/// again from the first, and its dead letter holds the row that entered the first.
#[must_use = "a stream goes nowhere until it has a `sink`"]
pub struct Stream<T> {
    pipeline: Pipeline,
    inputs: Vec<Outlet>,
    /// The closures that are not yet an operator.
    chain: Chain<T>,
    /// The last of those, by whose method the operator is named.
    last_step: Option<&'static str>,
    /// Whether the rows of `inputs` were written from a `T`, and so have exactly its columns and its ranges.
    is_exact: bool,
}

impl<T: 'static> Stream<T> {
    fn then<U>(self, step: &'static str, chain: impl FnOnce(Chain<T>) -> Chain<U>) -> Stream<U> {
        Stream {
            pipeline: self.pipeline,
            inputs: self.inputs,
            chain: chain(self.chain),
            last_step: Some(step),
            is_exact: false,
        }
    }

    /// Turns each record into another.
    pub fn map<U: 'static>(self, map: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<U> {
        self.then("map", |chain| chain.then(move |row, record, next| next(row, map(record))))
    }

    /// Keeps the records for which `keep` holds.
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.then("filter", |chain| {
            chain.then(move |row, record, next| if keep(&record) { next(row, record) } else { Ok(()) })
        })
    }

    /// Turns each record into any number of others. If one of those fails in a later closure of the same operator,
    /// all of them do.
    pub fn flat_map<I: IntoIterator<Item: 'static>>(
        self,
        map: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        self.then("flat_map", |chain| {
            chain.then(move |row, record, next| map(record).into_iter().try_for_each(|made| next(row, made)))
        })
    }

    /// As [`map`](Self::map), where an `Err` is tried again and then kept as a dead letter. An
    /// [`Error`](tailrace_core::Error) of tailrace has the effect of its kind.
    pub fn try_map<U: 'static, E: Into<AnyError>>(
        self,
        map: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Stream<U> {
        self.then("try_map", |chain| chain.then(move |row, record, next| next(row, map(record).map_err(of_closure)?)))
    }
}

impl<T: Record> Stream<T> {
    pub(super) fn new(pipeline: Pipeline, inputs: Vec<Outlet>, is_exact: bool) -> Self {
        // Whatever its columns, a row is a `Row`.
        let is_exact = is_exact || matches!(T::shape(), Ok(None));
        Self { pipeline, inputs, chain: Chain::new(), last_step: None, is_exact }
    }

    /// Runs a query, which reads this stream as `input`.
    pub fn sql<U: Record>(self, query: &str) -> Stream<U> {
        self.settled().add("sql", Spec::new("sql").option("query", query), false)
    }

    /// Turns a log into an updating stream, in which the newest record of each `key` counts. `op` names a text column,
    /// which is dropped. A record in which it is `delete` deletes its key.
    ///
    /// An updating stream can go to [`sql`](Self::sql) or to a sink. Closures need its [`changelog`](Self::changelog).
    pub fn upsert<U: Record>(self, key: &[&str], op: Option<&str>) -> Stream<U> {
        self.settled().add("upsert", Spec::new("upsert").option("key", key).option("op", op), false)
    }

    /// Each change as an append-only record, with a further column `op` of `insert` or `delete`. An update is a delete
    /// and then an insert, and what cancels within a commit is left out.
    pub fn changelog<U: Record>(self) -> Stream<U> {
        let Self { pipeline, inputs, .. } = self.settled();
        Stream::new(pipeline, inputs, false).fuse("changelog", None).option("changelog", true)
    }

    /// Runs any processor that a pipeline file could name.
    pub fn apply<U: Record>(self, processor: impl Configure) -> Stream<U> {
        self.settled().add("processor", processor.into_spec(), false)
    }

    /// Runs a [`RowProcessor`], of which `make` gives each worker an instance.
    pub fn process<P: RowProcessor<In = T>>(self, make: impl Fn() -> P + Send + Sync + 'static) -> Stream<P::Out> {
        let make = Arc::new(make);
        let spec = Spec::planned(move |cx| {
            let make = make.clone();
            by_row(cx, move || make())
        });
        self.settled().add("process", spec, true)
    }

    /// The records for which `takes` holds, and the others.
    pub fn branch(self, takes: impl Fn(&T) -> bool + Send + Sync + 'static) -> (Self, Self) {
        let taken = self.fuse("branch", Some(Arc::new(takes)));
        let others = Outlet { stream: Some(OTHERS.to_owned()), ..taken.inputs[0].clone() };
        let others = Self::new(taken.pipeline.clone(), vec![others], true);
        (taken, others)
    }

    /// Two streams that each have every record.
    pub fn fork(self) -> (Self, Self) {
        let one = self.settled();
        let other = Self::new(one.pipeline.clone(), one.inputs.clone(), one.is_exact);
        (one, other)
    }

    /// This stream, and the further output `name` of the processor that was last [applied](Self::apply).
    pub fn side<U: Record>(self, name: &str) -> (Self, Stream<U>) {
        let main = self.of_one_operator();
        let side = Outlet { stream: Some(name.to_owned()), ..main.inputs[0].clone() };
        let side = Stream::new(main.pipeline.clone(), vec![side], false);
        (main, side)
    }

    /// The records of both streams, each in its own order.
    ///
    /// # Panics
    ///
    /// If `other` belongs to another pipeline.
    #[track_caller]
    pub fn merge(self, other: Self) -> Self {
        assert!(self.pipeline.is(&other.pipeline), "only streams of one pipeline can be merged");
        let (mut merged, mut other) = (self.exact(), other.exact());
        // An operator cannot name an input twice.
        if other.inputs.iter().any(|input| merged.inputs.contains(input)) {
            other = other.fuse("merge", None);
        }
        merged.inputs.extend(other.inputs);
        merged
    }

    /// Names the last operator. Closures that follow are another one.
    pub fn named(self, name: &str) -> Self {
        self.configure(|spec| spec.named(name))
    }

    /// What happens to a record that fails in the last operator. Closures that follow are another one.
    pub fn on_error(self, on_error: OnError) -> Self {
        self.configure(|spec| spec.on_error(on_error))
    }

    /// Sets an option of the last operator, such as `event_time`. Closures that follow are another one.
    pub fn option(self, key: &str, value: impl Serialize) -> Self {
        self.configure(|spec| spec.option(key, value))
    }

    /// Has the last operator, a query with an updating result, forget each key that has not changed for this long.
    pub fn state_ttl(self, time: Duration) -> Self {
        self.option("state_ttl", Period(time))
    }

    /// Has a late record correct its window in the last operator, a query, whose result is then updating. A window is
    /// kept for `allowed_lateness` after its end, or else for ever.
    pub fn update_on_late(self, allowed_lateness: Option<Duration>) -> Self {
        self.option("on_late", "update").option("allowed_lateness", allowed_lateness.map(Period))
    }

    /// Writes the records, with exactly the columns of `T`. Those of an updating stream keep their SQL types.
    pub fn sink(self, sink: impl Configure) -> Pipeline {
        let Self { pipeline, inputs, .. } = self.exact();
        pipeline.add(OperatorSpec::new(Section::Sinks, "sink", sink.into_spec(), inputs));
        pipeline
    }

    fn add<U: Record>(self, stem: &'static str, spec: Spec, is_exact: bool) -> Stream<U> {
        let outlet = self.pipeline.add(OperatorSpec::new(Section::Processors, stem, spec, self.inputs));
        Stream::new(self.pipeline, vec![outlet], is_exact)
    }

    /// Makes an operator of the closures, even of none.
    fn fuse(self, stem: &'static str, branch: Option<Predicate<T>>) -> Self {
        self.after_chain(stem, |chain| Spec::planned(move |cx| chain.plan(cx, branch.clone())))
    }

    /// Adds an operator that begins with the closures.
    pub(super) fn after_chain<U: Record>(
        mut self,
        stem: &'static str,
        spec: impl FnOnce(Chain<T>) -> Spec,
    ) -> Stream<U> {
        let chain = std::mem::replace(&mut self.chain, Chain::new());
        self.add(stem, spec(chain), true)
    }

    /// The same records, with no closure waiting.
    fn settled(self) -> Self {
        match self.last_step {
            Some(step) => self.fuse(step, None),
            None => self,
        }
    }

    fn exact(self) -> Self {
        let settled = self.settled();
        if settled.is_exact {
            return settled;
        }
        settled.after_chain("typed", |chain| {
            Spec::planned(move |cx| match cx.changes()? {
                input if input.mode.is_updating() => projection::plan::<T>(&input),
                _ => chain.plan(cx, None),
            })
        })
    }

    fn of_one_operator(self) -> Self {
        let settled = self.settled();
        if settled.inputs.len() == 1 { settled } else { settled.fuse("merge", None) }
    }

    fn configure(self, change: impl FnOnce(Spec) -> Spec) -> Self {
        let stream = self.of_one_operator();
        stream.pipeline.configure(&stream.inputs[0], change);
        stream
    }
}

impl Pipeline {
    /// Adds a source. Its `schema` is that of `T`, unless it is given one or has columns of its own.
    pub fn source<T: Record>(&self, source: impl Configure) -> Stream<T> {
        let mut part = OperatorSpec::new(Section::Sources, "source", source.into_spec(), Vec::new());
        part.shape = T::shape();
        Stream::new(self.clone(), vec![self.add(part)], false)
    }

    /// Adds a query that reads [named](Stream::named) operators.
    pub fn sql<T: Record>(&self, query: &str) -> Stream<T> {
        let part = OperatorSpec::new(Section::Processors, "sql", Spec::new("sql").option("query", query), Vec::new());
        Stream::new(self.clone(), vec![self.add(part)], false)
    }
}
