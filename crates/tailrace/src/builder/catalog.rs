//! The operators of one pipeline: a registry, and the closures that its tree of options refers to by number.

use std::any::Any;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use tailrace_core::{Kind, Operator, PlanError, Planning, Registry, Role, SourcePlan, TablePlan};

type Plan<P> = Arc<dyn Fn(&mut Planning<'_>) -> Result<P, PlanError> + Send + Sync>;

pub(super) struct Catalog {
    pub registry: Registry,
    closures: Vec<Arc<dyn Any + Send + Sync>>,
}

#[derive(Deserialize, JsonSchema)]
struct Reference {
    closure: usize,
}

impl Catalog {
    pub fn new(registry: Registry) -> Self {
        Self { registry, closures: Vec::new() }
    }

    pub fn add<O: Operator>(&mut self) {
        self.registry = std::mem::take(&mut self.registry).with::<O>();
    }

    /// Takes in a closure, and gives the options of the operator that it plans.
    pub fn closure<P: Role>(&mut self, kind: &'static str, plan: Plan<P>) -> Map<String, Value> {
        let options = [("type".to_owned(), kind.into()), ("closure".to_owned(), self.closures.len().into())];
        self.closures.push(Arc::new(plan));
        // This entry replaces any earlier one of its type, and knows that one's closures too.
        let closures = self.closures.clone();
        self.registry = std::mem::take(&mut self.registry).with_closure(kind, move |Reference { closure }, cx| {
            let plan = closures.get(closure).and_then(|plan| plan.downcast_ref::<Plan<P>>());
            plan.ok_or_else(|| PlanError::new(format_args!("its closure does not plan a {}", P::KIND)))?(cx)
        });
        if matches!(P::KIND, Kind::Source | Kind::Table) {
            self.add_tables(kind);
        }
        options.into_iter().collect()
    }

    /// A closure that plans a source may stand for a whole table too.
    fn add_tables(&mut self, kind: &'static str) {
        let closures = self.closures.clone();
        self.registry = std::mem::take(&mut self.registry).with_closure(kind, move |Reference { closure }, cx| {
            let plan = closures.get(closure);
            if let Some(source) = plan.and_then(|plan| plan.downcast_ref::<Plan<SourcePlan>>()) {
                return source(cx).map(TablePlan::whole);
            }
            let plan = plan.and_then(|plan| plan.downcast_ref::<Plan<TablePlan>>());
            plan.ok_or_else(|| PlanError::new("its closure does not plan a table"))?(cx)
        });
    }
}
