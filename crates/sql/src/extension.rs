//! A node of the plan that says its own timing, and lowers itself.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion_common::{DFSchemaRef, Result};
use datafusion_expr::{Expr, LogicalPlan, UserDefinedLogicalNodeCore};

use crate::lower::{Lowering, Needed};
use crate::step::Step;
use crate::timing::Timing;

/// An operator whose results are append-only. It is given its inputs, since the planner may rearrange those.
pub(crate) trait FinalOperator: fmt::Debug + Send + Sync {
    /// What a query calls it.
    fn name(&self) -> &'static str;

    fn timing(&self, inputs: &[LogicalPlan]) -> Timing;

    /// As [`Lowering::step`].
    fn lower(&self, lowering: &mut Lowering, inputs: &[LogicalPlan], needed: &Needed) -> Result<Step>;
}

#[derive(Clone, Debug)]
pub(crate) struct Extension {
    pub(crate) operator: Arc<dyn FinalOperator>,
    pub(crate) inputs: Vec<LogicalPlan>,
    schema: DFSchemaRef,
}

impl Extension {
    pub(crate) fn plan(
        operator: impl FinalOperator + 'static,
        inputs: Vec<LogicalPlan>,
        schema: DFSchemaRef,
    ) -> LogicalPlan {
        let node = Arc::new(Self { operator: Arc::new(operator), inputs, schema });
        LogicalPlan::Extension(datafusion_expr::Extension { node })
    }

    pub(crate) fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else { return None };
        extension.node.as_any().downcast_ref()
    }
}

impl PartialEq for Extension {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.operator, &other.operator) && self.inputs == other.inputs
    }
}

impl Eq for Extension {}

impl Hash for Extension {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.inputs.hash(state);
    }
}

impl PartialOrd for Extension {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for Extension {
    fn name(&self) -> &str {
        self.operator.name()
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }

    fn with_exprs_and_inputs(&self, _exprs: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { inputs, ..self.clone() })
    }
}
