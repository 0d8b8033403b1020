//! From a plan to steps. Each step is told which of its columns are needed, and asks its input for no more than that
//! takes. The others keep their places with the type `Null`, so no index changes.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::{DFSchema, Result, plan_err};
use datafusion_expr::{Expr, LogicalPlan, TableScan, Unnest};
use tailrace_core::PlanError;
use tailrace_core::schema::pruned;

use crate::canonical;
use crate::message::mistake;
use crate::plan::Stream;
use crate::rewrite::{self, Kernel};
use crate::step::{Action, Formula, Step};

type Needed = BTreeSet<usize>;

pub(crate) struct Lowered {
    pub(crate) step: Step,
    /// The columns that are read, by port.
    pub(crate) reads: BTreeMap<usize, Needed>,
}

pub(crate) fn lower(plan: &LogicalPlan) -> Result<Lowered, PlanError> {
    let mut lowering = Lowering::default();
    let step = lowering.output(plan).map_err(mistake)?;
    Ok(Lowered { step, reads: lowering.reads })
}

#[derive(Default)]
struct Lowering {
    reads: BTreeMap<usize, Needed>,
}

impl Lowering {
    /// `plan`, with its columns in the types that other operators expect.
    fn output(&mut self, plan: &LogicalPlan) -> Result<Step> {
        let columns = plan.schema().columns();
        if columns.is_empty() {
            return plan_err!("the query selects no column");
        }
        let input = self.step(plan, &(0..columns.len()).collect())?;
        let (mut fields, mut formulas) = (Vec::new(), Vec::new());
        for (column, field) in columns.into_iter().zip(input.schema().fields()) {
            let (name, kind) = (column.name.clone(), canonical::type_of(field.data_type()));
            let mut expr = Expr::Column(column);
            let as_it_is = kind == *field.data_type() && !kind.is_nested();
            if !as_it_is {
                expr = Kernel::Canonical.call(kind.clone(), vec![expr]);
            }
            formulas.push(Some(Formula::new(rewrite::value(expr, plan.schema())?, kind.clone(), place(&name))));
            let nullable = field.is_nullable() || kind != *field.data_type();
            fields.push(Field::new(name, kind, nullable));
        }
        Ok(Step::new(Schema::new(fields).into(), Action::Project { input: input.into(), formulas }))
    }

    fn step(&mut self, plan: &LogicalPlan, needed: &Needed) -> Result<Step> {
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan, needed),
            LogicalPlan::SubqueryAlias(alias) => self.step(&alias.input, needed),
            LogicalPlan::Projection(projection) => {
                self.project(&projection.expr, plan.schema(), &projection.input, needed)
            }
            LogicalPlan::Filter(filter) => {
                let mut read = needed.clone();
                read.extend(columns_of(&filter.predicate, filter.input.schema())?);
                let input = self.step(&filter.input, &read)?;
                let condition = rewrite::condition(filter.predicate.clone(), filter.input.schema())?;
                let condition = Formula::new(condition, DataType::Boolean, "`where`".to_owned());
                Ok(Step::new(only(input.schema(), needed), Action::Filter { input: input.into(), condition }))
            }
            LogicalPlan::Unnest(unnest) => self.unnest(unnest, needed),
            LogicalPlan::Union(union) => {
                let inputs = union.inputs.iter().map(|input| self.step(input, needed)).collect::<Result<Vec<_>>>()?;
                let fields = union.schema.fields().iter().enumerate().map(|(index, field)| {
                    let nullable = inputs.iter().any(|input| input.schema().field(index).is_nullable());
                    Field::new(field.name(), field.data_type().clone(), nullable)
                });
                Ok(Step::new(only(&Schema::new(fields.collect::<Vec<_>>()), needed), Action::Union { inputs }))
            }
            other => plan_err!("this cannot run on a stream: {}", other.display()),
        }
    }

    fn scan(&mut self, scan: &TableScan, needed: &Needed) -> Result<Step> {
        let Some(Stream(input)) = (scan.source.as_ref() as &dyn std::any::Any).downcast_ref() else {
            return plan_err!("`{}` is not a stream", scan.table_name);
        };
        self.reads.entry(input.port).or_default().extend(needed);
        Ok(Step::new(only(&input.schema, needed), Action::Scan { port: input.port }))
    }

    fn project(&mut self, exprs: &[Expr], schema: &DFSchema, input: &LogicalPlan, needed: &Needed) -> Result<Step> {
        let from = input.schema();
        let mut read = Needed::new();
        for &index in needed {
            read.extend(columns_of(&exprs[index], from)?);
        }
        let input = self.step(input, &read)?;
        let (mut fields, mut formulas) = (Vec::new(), Vec::new());
        for (index, (expr, field)) in exprs.iter().zip(schema.fields()).enumerate() {
            // Anything computed holds a null for a row that failed.
            let nullable = match expr.clone().unalias_nested().data {
                Expr::Column(column) => input.schema().field(from.index_of_column(&column)?).is_nullable(),
                _ => true,
            };
            fields.push(Field::new(field.name(), field.data_type().clone(), nullable));
            let value = needed.contains(&index).then(|| rewrite::value(expr.clone(), from)).transpose()?;
            formulas.push(value.map(|value| Formula::new(value, field.data_type().clone(), place(field.name()))));
        }
        Ok(Step::new(only(&Schema::new(fields), needed), Action::Project { input: input.into(), formulas }))
    }

    fn unnest(&mut self, unnest: &Unnest, needed: &Needed) -> Result<Step> {
        let lists: Vec<usize> = unnest.list_type_columns.iter().map(|(index, _)| *index).collect();
        if !unnest.struct_type_columns.is_empty() || unnest.list_type_columns.iter().any(|(_, list)| list.depth > 1) {
            return plan_err!(
                "`unnest` opens one level at a time, and a struct without `as`; put the inner one in a CTE"
            );
        }
        let sources = unnest.dependency_indices.clone();
        let read = needed.iter().map(|&index| sources[index]).chain(lists.iter().copied()).collect();
        let input = self.step(&unnest.input, &read)?;
        let fields = unnest.schema.fields().iter().zip(&sources).map(|(field, source)| {
            let nullable = lists.contains(source) || input.schema().field(*source).is_nullable();
            Field::new(field.name(), field.data_type().clone(), nullable)
        });
        let schema = only(&Schema::new(fields.collect::<Vec<_>>()), needed);
        Ok(Step::new(schema, Action::Unnest { input: input.into(), lists, sources }))
    }
}

fn columns_of(expr: &Expr, schema: &DFSchema) -> Result<Needed> {
    expr.column_refs().into_iter().map(|column| schema.index_of_column(column)).collect()
}

fn only(schema: &Schema, needed: &Needed) -> SchemaRef {
    pruned(schema, &needed.iter().copied().collect::<Vec<_>>())
}

/// What a row's error calls this column.
fn place(name: &str) -> String {
    match name.starts_with("__unnest") {
        true => "`unnest`".to_owned(),
        false => format!("column `{name}`"),
    }
}
