//! The operators that a binary knows, by kind and type name.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::format::Format;
use crate::function::Function;
use crate::{PlanError, Planning, ProcessorPlan, SinkPlan, SourcePlan, TablePlan, options};

/// An operator's options, as one struct. Its serde and schemars attributes give the defaults and ranges, and its doc
/// comments are what `describe` and the reference show.
pub trait Operator: DeserializeOwned + JsonSchema + 'static {
    /// What a pipeline file writes after `type:`.
    const TYPE: &'static str;

    /// [`SourcePlan`], [`TablePlan`], [`ProcessorPlan`], [`SinkPlan`], `Arc<dyn Format>` or `Arc<dyn Function>`.
    type Plan: Role;

    /// Checks the options against each other and against the input's columns. It opens no socket, starts no child
    /// and writes no file.
    fn plan(self, cx: &mut Planning<'_>) -> Result<Self::Plan, PlanError>;
}

/// The part that an operator plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Kind {
    /// It gives records.
    Source,
    /// It holds rows for a query to look up.
    Table,
    /// It turns rows into rows.
    Processor,
    /// It takes rows.
    Sink,
    /// It turns bytes into rows and back.
    Format,
    /// A query calls it.
    Function,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Source => "source",
            Self::Table => "table",
            Self::Processor => "processor",
            Self::Sink => "sink",
            Self::Format => "format",
            Self::Function => "function",
        })
    }
}

/// A type that an [`Operator`] can plan into.
pub trait Role: sealed::Sealed + 'static {
    /// The part that it plays.
    const KIND: Kind;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! roles {
    ($($plan:ty => $kind:ident),*) => {$(
        impl sealed::Sealed for $plan {}
        impl Role for $plan {
            const KIND: Kind = Kind::$kind;
        }
    )*};
}

roles!(SourcePlan => Source, TablePlan => Table, ProcessorPlan => Processor, SinkPlan => Sink);
roles!(Arc<dyn Format> => Format, Arc<dyn Function> => Function);

type PlanFn = Arc<dyn Fn(&Value, &[&str], &mut Planning<'_>) -> Result<Box<dyn Any>, PlanError> + Send + Sync>;

/// One type of operator.
#[derive(Clone)]
pub struct Entry {
    /// Its role.
    pub kind: Kind,
    /// Its `type`.
    pub name: &'static str,
    /// The JSON Schema of its options.
    pub schema: fn() -> Value,
    plan: PlanFn,
}

/// A set of operators.
#[derive(Clone, Default)]
pub struct Registry {
    entries: Vec<Entry>,
    /// Types that this build leaves out, each with the Cargo feature that brings it.
    left_out: Vec<(Kind, &'static str, &'static str)>,
}

impl Registry {
    /// Adds an operator, in place of any other of its kind and type.
    pub fn with<O: Operator>(self) -> Self {
        self.with_closure(O::TYPE, O::plan)
    }

    /// As [`with`](Self::with), where it takes more than the options `O` to plan the operator.
    pub fn with_closure<O: DeserializeOwned + JsonSchema, P: Role>(
        mut self,
        name: &'static str,
        plan: impl Fn(O, &mut Planning<'_>) -> Result<P, PlanError> + Send + Sync + 'static,
    ) -> Self {
        let plan: PlanFn = Arc::new(move |options, common, cx| {
            let options = options::read(options, &format!("the {name} {}", P::KIND), common)?;
            Ok(Box::new(plan(options, cx)?))
        });
        self.entries.retain(|entry| (entry.kind, entry.name) != (P::KIND, name));
        self.entries.push(Entry { kind: P::KIND, name, schema: options::schema_of::<O>, plan });
        self
    }

    /// Every type that it has.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Notes a type that only the Cargo feature `feature` brings.
    pub fn without(mut self, kind: Kind, name: &'static str, feature: &'static str) -> Self {
        self.left_out.push((kind, name, feature));
        self
    }

    /// One type, or an error that suggests another.
    pub fn entry(&self, kind: Kind, name: &str) -> Result<&Entry, PlanError> {
        let known = || self.entries.iter().filter(|entry| entry.kind == kind);
        known().find(|entry| entry.name == name).ok_or_else(|| {
            match self.left_out.iter().find(|left_out| (left_out.0, left_out.1) == (kind, name)) {
                Some((.., feature)) => PlanError::new(format_args!("this build has no `{name}` {kind}"))
                    .hint(format_args!("build it with the Cargo feature `{feature}` of tailrace")),
                None => PlanError::new(format_args!("there is no {kind} of type `{name}`"))
                    .suggest(name, known().map(|entry| entry.name)),
            }
        })
    }

    /// Plans the operator of this type. `common` names the options that the caller took out of `options`, so that a
    /// misspelling of one is recognised. An error's path starts within the operator.
    pub fn plan<P: Role>(
        &self,
        name: &str,
        options: &Value,
        common: &[&str],
        cx: &mut Planning<'_>,
    ) -> Result<P, PlanError> {
        let entry = self.entry(P::KIND, name).map_err(|error| error.at("type"))?;
        let plan = (entry.plan)(options, common, cx)?;
        Ok(*plan.downcast().expect("each kind has one plan type"))
    }
}
