//! The functions, syntax and types that a query may use.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use datafusion_common::config::ConfigOptions;
use datafusion_common::{Result, TableReference, plan_err};
use datafusion_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion_expr::sqlparser::ast;
use datafusion_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF, TableScan, TableSource, WindowUDF};
use datafusion_functions::core::planner::CoreFunctionPlanner;
use datafusion_functions::datetime::planner::DatetimeFunctionPlanner;
use datafusion_functions::unicode::planner::UnicodeFunctionPlanner;
use datafusion_functions_nested::planner::{FieldAccessPlanner, NestedFunctionPlanner};
use datafusion_sql::planner::{ParserOptions, SqlToRel};
use tailrace_core::{Input, schema};

use crate::rewrite::own_functions;
use crate::window::RowNumber;

pub(super) static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::new);

pub(super) struct Catalog {
    pub(super) scalars: BTreeMap<String, Arc<ScalarUDF>>,
    pub(super) aggregates: BTreeMap<String, Arc<AggregateUDF>>,
    pub(super) config: ConfigOptions,
    syntax: Vec<Arc<dyn ExprPlanner>>,
}

impl Catalog {
    fn new() -> Self {
        let mut scalars = BTreeMap::new();
        let theirs = [
            datafusion_functions::all_default_functions(),
            datafusion_functions_nested::all_default_nested_functions(),
        ];
        for function in theirs.into_iter().flatten().chain(own_functions()) {
            let names = function.aliases().iter().map(String::as_str).chain([function.name()]);
            scalars.extend(names.map(|name| (name.to_owned(), function.clone())));
        }
        let mut aggregates = BTreeMap::new();
        for function in datafusion_functions_aggregate::all_default_aggregate_functions() {
            let names = function.aliases().iter().map(String::as_str).chain([function.name()]);
            aggregates.extend(names.map(|name| (name.to_owned(), function.clone())));
        }
        // One needs `rollup`, and the other rows that come sorted.
        aggregates.retain(|name, _| !["grouping", "nth_value"].contains(&name.as_str()));
        let syntax: Vec<Arc<dyn ExprPlanner>> = vec![
            Arc::new(CoreFunctionPlanner::default()),
            Arc::new(NestedFunctionPlanner),
            Arc::new(FieldAccessPlanner),
            Arc::new(DatetimeFunctionPlanner),
            Arc::new(UnicodeFunctionPlanner),
        ];
        Self { scalars, aggregates, config: ConfigOptions::default(), syntax }
    }

    pub(super) fn planner() -> SqlToRel<'static, Self> {
        SqlToRel::new_with_options(&CATALOG, ParserOptions::new().with_map_string_types_to_utf8view(false))
    }
}

impl ContextProvider for Catalog {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        plan_err!("`{name}` cannot be read here")
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.syntax
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(SchemaTypes))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.scalars.get(name).cloned()
    }

    fn get_higher_order_meta(&self, _name: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.aggregates.get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        (name == RowNumber::NAME).then(|| Arc::new(RowNumber::default().into()))
    }

    fn get_variable_type(&self, _names: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &self.config
    }

    fn udf_names(&self) -> Vec<String> {
        self.scalars.keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.aggregates.keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Makes a type in a cast mean what it does in a `schema`.
#[derive(Debug)]
struct SchemaTypes;

impl TypePlanner for SchemaTypes {
    fn plan_type_field(&self, kind: &ast::DataType) -> Result<Option<FieldRef>> {
        let kind = match kind {
            ast::DataType::Timestamp(None, _) | ast::DataType::Datetime(None) => schema::timestamp(),
            ast::DataType::Bytes(None) => DataType::Binary,
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", kind, true))))
    }
}

/// An input of the processor, as a table.
pub(crate) struct Stream(pub(crate) Input);

impl Stream {
    /// The input that a scan reads, if it is a stream.
    pub(crate) fn of(scan: &TableScan) -> Option<&Input> {
        (scan.source.as_ref() as &dyn std::any::Any).downcast_ref().map(|Self(input)| input)
    }
}

impl TableSource for Stream {
    fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }
}
