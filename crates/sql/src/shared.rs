//! A part of a plan that several others read, and that is computed once.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion_common::{DFSchemaRef, Result, TableReference};
use datafusion_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

use crate::properties::Properties;
use crate::subquery::outer_scopes;

/// A leaf to whatever walks the plan, so that no walk visits its input once for each reader.
#[derive(Clone, Debug)]
pub(crate) struct Shared {
    pub(crate) input: Arc<LogicalPlan>,
    pub(crate) properties: Properties,
    /// See [`outer_scopes`].
    pub(crate) scopes: BTreeSet<TableReference>,
}

impl Shared {
    pub(crate) fn plan(input: LogicalPlan) -> LogicalPlan {
        if Self::of(&input).is_some() {
            return input;
        }
        let node = Self { properties: Properties::of(&input), scopes: outer_scopes(&input), input: input.into() };
        LogicalPlan::Extension(Extension { node: Arc::new(node) })
    }

    pub(crate) fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else { return None };
        extension.node.as_any().downcast_ref()
    }

    /// The same for all its readers, while any of them lives.
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.input).addr()
    }
}

impl PartialEq for Shared {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Shared {}

impl Hash for Shared {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

impl PartialOrd for Shared {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.id().partial_cmp(&other.id())
    }
}

impl UserDefinedLogicalNodeCore for Shared {
    fn name(&self) -> &str {
        "Shared"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        Vec::new()
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("shared")
    }

    fn with_exprs_and_inputs(&self, _exprs: Vec<Expr>, _inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(self.clone())
    }
}
