//! A subquery in an expression, as a call whose arguments are what it reads from the row around it.
//!
//! Inside its plan those are parameters: outer references to the columns of a relation that has the subquery's own name.

use std::collections::{BTreeSet, HashSet};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_common::{Result, TableReference, internal_err};
use datafusion_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::bind::field_of;
use crate::shared::Shared;
use crate::types::Typed;
use crate::words::{free_name, words};

/// What a subquery reads from the row around it.
#[derive(Clone, Debug)]
pub(crate) struct Parameters {
    pub(crate) relation: TableReference,
    /// Each with its name, and its value in that row.
    pub(crate) values: Vec<(String, Typed)>,
}

impl Parameters {
    /// What stands for `value` inside the subquery.
    pub(crate) fn add(&mut self, value: Typed) -> Typed {
        let known = self.values.iter().find(|(_, own)| own.expr == value.expr).map(|(name, _)| name.clone());
        let name = known.unwrap_or_else(|| {
            let mut taken = HashSet::from_iter(self.values.iter().map(|(name, _)| name.clone()));
            let name = free_name(&format!("{} outside", words(&value.expr)), &mut taken);
            self.values.push((name.clone(), value.clone()));
            name
        });
        let column = datafusion_common::Column::new(Some(self.relation.clone()), &name);
        Typed { expr: Expr::OuterReferenceColumn(field_of(&name, &value).into(), column), ..value }
    }
}

/// A subquery whose plan has one column, and at most one row for each value of its parameters.
#[derive(Debug)]
pub(crate) struct SubqueryCall {
    pub(crate) plan: Arc<LogicalPlan>,
    pub(crate) relation: TableReference,
    /// The name of the parameter for each argument.
    pub(crate) names: Vec<String>,
    signature: Signature,
}

impl SubqueryCall {
    /// Its value, which is null where it has no row.
    pub(crate) fn value(plan: LogicalPlan, Parameters { relation, values }: Parameters) -> Typed {
        let own = crate::bind::column(plan.schema(), 0);
        let (names, args): (Vec<_>, Vec<_>) = values.into_iter().map(|(name, value)| (name, value.expr)).unzip();
        let signature = match args.is_empty() {
            true => Signature::nullary(Volatility::Stable),
            false => Signature::user_defined(Volatility::Stable),
        };
        Typed { expr: ScalarUDF::from(Self { plan: plan.into(), relation, names, signature }).call(args), ..own }
    }

    /// The subquery that `expr` is, with its arguments.
    pub(crate) fn of(expr: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some(((call.func.inner().as_ref() as &dyn std::any::Any).downcast_ref()?, &call.args))
    }
}

pub(crate) fn is_subquery(expr: &Expr) -> bool {
    SubqueryCall::of(expr).is_some()
}

/// The relations of the parameters that a plan reads.
pub(crate) fn outer_scopes(plan: &LogicalPlan) -> BTreeSet<TableReference> {
    let mut scopes = BTreeSet::new();
    let _ = plan.apply(|node| {
        scopes.extend(Shared::of(node).into_iter().flat_map(|shared| shared.scopes.clone()));
        node.apply_expressions(|expr| {
            expr.apply(|part| {
                if let Expr::OuterReferenceColumn(_, column) = part {
                    scopes.extend(column.relation.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    });
    scopes
}

impl PartialEq for SubqueryCall {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.plan, &other.plan)
    }
}

impl Eq for SubqueryCall {}

impl Hash for SubqueryCall {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.plan).hash(state);
    }
}

impl ScalarUDFImpl for SubqueryCall {
    fn name(&self) -> &str {
        "subquery"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, args: &[DataType]) -> Result<Vec<DataType>> {
        Ok(args.to_vec())
    }

    fn return_type(&self, _args: &[DataType]) -> Result<DataType> {
        Ok(self.plan.schema().field(0).data_type().clone())
    }

    fn invoke_with_args(&self, _args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("a subquery is a join of its own")
    }
}
