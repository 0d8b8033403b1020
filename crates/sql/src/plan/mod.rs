//! From a syntax tree to a typed plan.
//!
//! The shape of the query (`with`, `from`, `union`) is walked here, and `bind` settles each expression. So names match
//! in any case, and each mistake is found with its place.

mod clauses;
mod conditions;
mod decorrelate;
mod from;
mod group_by;
mod join_order;
mod order_by;
mod outer_join;
mod pattern;
mod refusals;
mod scope;
mod select;
mod select_list;
mod set_operation;
mod stream;
mod unnest;
mod windows;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion_common::TableReference;
use datafusion_expr::sqlparser::ast::{
    Cte, Ident, JoinConstraint, ObjectName, OrderBy, Query, Select, SetExpr, Spanned, TableAlias, TableFactor, Values,
};
use datafusion_expr::sqlparser::tokenizer::Span;
use datafusion_expr::{LogicalPlan, LogicalPlanBuilder};
use tailrace_core::{PlanError, Planning};

use self::from::Joined;
use self::join_order::JoinOrder;
use self::order_by::Limit;
use self::scope::{Around, Scope};
pub(crate) use self::select::UNNESTED;
pub(crate) use self::stream::Stream;
use crate::bind::column;
use crate::bind::word::{find, matches};
use crate::limits::too_big;
use crate::message::mistake;
use crate::node;
use crate::properties::Properties;
use crate::shared::Shared;
use crate::text::Text;
use crate::timing::Timing;

/// The most that a query may hold, with each use of a CTE written out. An expression counts 1.
const MAX_SIZE: usize = 100_000;
const SELECT_SIZE: usize = 400;

/// If the query [is ordered](is_ordered), the last column of its plan is a sort key.
pub(crate) fn plan(text: &Text<'_>, query: Query, cx: &mut Planning<'_>) -> Result<LogicalPlan, PlanError> {
    let (ctes, planned, scopes, no_stream) = Default::default();
    let mut planner = Planner { text, cx, ctes, planned, scopes, size: 0, has_stream: false, no_stream };
    let plan = planner.query(query, &[], true)?;
    match planner.no_stream.filter(|_| !planner.has_stream) {
        Some(error) => Err(error),
        None => JoinOrder::default().arrange(plan, Vec::new()),
    }
}

/// Whether a query promises an order of its rows.
pub(crate) fn is_ordered(query: &Query) -> bool {
    query.order_by.is_some() || matches!(&*query.body, SetExpr::Query(inner) if is_ordered(inner))
}

struct Planner<'a, 'b> {
    text: &'a Text<'a>,
    cx: &'a mut Planning<'b>,
    /// Every CTE met, with the CTEs that it can see. Each is planned when first read, so an unused one connects nothing.
    /// It also has how many scopes are around it.
    ctes: Vec<(Cte, Vec<usize>, usize)>,
    /// The plans of those that were read, with their sizes.
    planned: HashMap<usize, (LogicalPlan, usize)>,
    /// The `select`s around the subquery that is being planned, with the innermost last.
    scopes: Vec<Scope>,
    size: usize,
    has_stream: bool,
    /// What to say if the query reads no stream.
    no_stream: Option<PlanError>,
}

fn is_worth_sharing(plan: &LogicalPlan) -> bool {
    Properties::of(plan).is_updating && crate::join::Scanned::under(plan).is_none() && Timing::of(plan).0.is_empty()
}

impl Planner<'_, '_> {
    fn grow(&mut self, size: usize) -> Result<(), PlanError> {
        self.size += size;
        match self.size > MAX_SIZE {
            true => Err(too_big("the query is too large, counting each use of a CTE")),
            false => Ok(()),
        }
    }

    /// With `keeps_order`, the last column is a sort key if the query [is ordered](is_ordered).
    fn query(&mut self, query: Query, visible: &[usize], keeps_order: bool) -> Result<LogicalPlan, PlanError> {
        refusals::query(self.text, &query)?;
        let (limit, is_ordered) = (Limit::of(self.text, &query)?, is_ordered(&query));
        let (outer, mut visible) = (visible.len(), visible.to_vec());
        for cte in query.with.into_iter().flat_map(|with| with.cte_tables) {
            let name = &cte.alias.name;
            if visible[outer..].iter().any(|&other| self.ctes[other].0.alias.name.value == name.value) {
                return Err(self.text.error(name.span, format_args!("`with` defines `{}` twice", name.value)));
            }
            self.grow(SELECT_SIZE / 4)?;
            self.ctes.push((cte, visible.clone(), self.scopes.len()));
            visible.push(self.ctes.len() - 1);
        }
        let plan = match (*query.body, &query.order_by) {
            (SetExpr::Select(select), order) => self.select(*select, order.as_ref(), &visible)?,
            (SetExpr::Query(inner), None) => self.query(*inner, &visible, true)?,
            (body, None) => self.body(body, &visible)?,
            (body, Some(order)) => order_by::add(self.text, self.body(body, &visible)?, order)?,
        };
        let mut columns = node::columns(&plan);
        let order = is_ordered.then(|| column(plan.schema(), columns.len() - 1).expr);
        columns.truncate(columns.len() - usize::from(is_ordered && !keeps_order));
        match limit {
            Some(limit) => node::project(limit.keep(plan, Vec::new(), order)?, columns),
            None if columns.len() < plan.schema().fields().len() => node::project(plan, columns),
            None => Ok(plan),
        }
    }

    fn body(&mut self, body: SetExpr, visible: &[usize]) -> Result<LogicalPlan, PlanError> {
        match body {
            SetExpr::Select(select) => self.select(*select, None, visible),
            SetExpr::Query(query) => self.grow(SELECT_SIZE / 2).and_then(|()| self.query(*query, visible, false)),
            SetExpr::Values(values) => self.values(&values),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                self.grow(SELECT_SIZE / 2)?;
                let span = self.text.keyword(&op.to_string().to_lowercase(), right.span());
                let sides = [self.body(*left, visible)?, self.body(*right, visible)?];
                set_operation::plan(sides, op, set_quantifier).map_err(|error| self.text.locate(error, span))
            }
            other => Err(self.text.error(other.span(), "only `select` and `values` can be used here")),
        }
    }

    fn select(
        &mut self,
        mut select: Select,
        order: Option<&OrderBy>,
        visible: &[usize],
    ) -> Result<LogicalPlan, PlanError> {
        self.grow(SELECT_SIZE / 2)?;
        refusals::select(self.text, &select)?;
        let Joined { plan: input, hidden } = match std::mem::take(&mut select.from) {
            from if from.is_empty() => Joined { plan: self.one_row(select.select_token.0.span), hidden: Vec::new() },
            from => self.from(from, &mut select.selection, visible)?,
        };
        let mut around = Around { planner: self, visible: Some(visible) };
        let mut binder = around.binder(input.schema(), &hidden);
        binder.windows = &select.named_window;
        let (plan, size) = (select::plan(&mut binder, &select, order, input.clone())?, binder.expressions);
        self.grow(SELECT_SIZE / 2 + size).map(|()| plan)
    }

    fn one_row(&mut self, span: Span) -> LogicalPlan {
        let error = self.text.error(span, "a `select` needs a stream to read").hint("add `from` and its name");
        self.no_stream.get_or_insert(error);
        node::one_row()
    }

    /// Each column is an array, and they are opened side by side.
    fn values(&mut self, values: &Values) -> Result<LogicalPlan, PlanError> {
        let (row, width) = (self.one_row(values.span()), values.rows.first().map_or(0, |row| row.len()));
        if width == 0 || values.rows.iter().any(|row| row.len() != width) {
            return Err(self.text.error(values.span(), "each row of `values` needs as many values as the first"));
        }
        let mut around = Around { planner: self, visible: None };
        let (mut binder, mut arrays) = (around.binder(row.schema(), &[]), Vec::new());
        for index in 0..width {
            let cells = values.rows.iter().map(|row| binder.bind(&row[index])).collect::<Result<Vec<_>, _>>()?;
            arrays.push((None, format!("column{}", index + 1), crate::function::call("make_array", cells)?));
        }
        binder.refuse_aggregates("values")?;
        let size = binder.expressions;
        self.grow(SELECT_SIZE + size).and_then(|()| node::unnest(row, arrays))
    }

    fn relation(&mut self, relation: TableFactor, visible: &[usize]) -> Result<LogicalPlan, PlanError> {
        if let Some(opening) = unnest::Opening::of(&relation) {
            let alone = Joined { plan: node::one_row(), hidden: Vec::new() };
            return Ok(self.open(alone, &opening, (false, JoinConstraint::None), relation.span())?.plan);
        }
        let (plan, alias) = match relation {
            TableFactor::Table { name, alias, args: None, sample: None, version: None, .. } => {
                (self.named(&name, visible)?, alias)
            }
            TableFactor::Table { name, alias, args: Some(args), sample: None, version: None, .. } => {
                (self.window(&name, args, visible)?, alias)
            }
            TableFactor::Derived { subquery, alias, sample: None, .. } => (self.subquery(*subquery, visible)?, alias),
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let Joined { plan, hidden } = self.from(vec![*table_with_joins], &mut None, visible)?;
                let shown = node::columns(&plan).into_iter().enumerate().filter(|(index, _)| !hidden.contains(index));
                let shown = Vec::from_iter(shown.map(|(_, column)| column));
                (if hidden.is_empty() { plan } else { node::project(plan, shown)? }, alias)
            }
            pattern @ TableFactor::MatchRecognize { .. } => return self.pattern(pattern, visible),
            other => return Err(refusals::relation(self.text, &other)),
        };
        match alias {
            Some(alias) => self.aliased(plan, &alias),
            None => Ok(plan),
        }
    }

    /// It gets a name of its own, so that its columns differ from those of whatever it is joined with.
    fn subquery(&mut self, query: Query, visible: &[usize]) -> Result<LogicalPlan, PlanError> {
        self.query(query, visible, false).and_then(|plan| self.unnamed(plan))
    }

    fn unnamed(&self, plan: LogicalPlan) -> Result<LogicalPlan, PlanError> {
        LogicalPlanBuilder::from(plan)
            .alias(TableReference::bare(format!("subquery {}", self.size)))
            .and_then(|it| it.build())
            .map_err(mistake)
    }

    fn named(&mut self, name: &ObjectName, visible: &[usize]) -> Result<LogicalPlan, PlanError> {
        let word = self.word(name);
        let mut known: Vec<String> = visible.iter().map(|&cte| self.ctes[cte].0.alias.name.value.clone()).collect();
        if let Some(innermost) = known.iter().rposition(|cte| matches(&word, cte)) {
            return self.cte(visible[innermost]);
        }
        let streams = self.cx.stream_names();
        let Some(index) = find(self.text, &word, &streams)? else {
            if let Some(table) = self.lookup_table(&word)? {
                return Ok(table);
            }
            // A source's tables may not be known yet, which asking for one of them tells the planner.
            if let Some((operator, output)) = word.value.split_once('.')
                && let Some(index) = find(self.text, &Ident { value: operator.to_owned(), ..word.clone() }, &streams)?
            {
                drop(self.cx.stream_changes(&format!("{}.{output}", streams[index])));
            }
            known.extend(streams.into_iter().chain(self.cx.table_names()));
            let error = self.text.error(word.span, format_args!("nothing is named `{}`", word.value));
            return Err(error.suggest(&word.value, known));
        };
        let input = self.cx.stream_changes(&streams[index]).map_err(|error| match error.path.is_empty() {
            true => self.text.locate(error, word.span),
            false => error,
        })?;
        self.has_stream = true;
        let qualifier =
            TableReference::bare(name.0.last().and_then(|part| part.as_ident()).map_or("", |part| &part.value));
        LogicalPlanBuilder::scan(qualifier, Arc::new(Stream(input)), None)
            .and_then(|scan| scan.build())
            .map_err(mistake)
    }

    fn cte(&mut self, index: usize) -> Result<LogicalPlan, PlanError> {
        if let Some((plan, size)) = self.planned.get(&index).cloned() {
            return self.grow(size).map(|()| plan);
        }
        let ((cte, visible, scopes), before) = (self.ctes[index].clone(), self.size);
        let inner = self.scopes.split_off(scopes.min(self.scopes.len()));
        let plan = self.query(*cte.query, &visible, false);
        self.scopes.extend(inner);
        // Append-only rows are computed for each reader, which may then group their windows or look them up.
        let plan = plan.map(|plan| if is_worth_sharing(&plan) { Shared::plan(plan) } else { plan })?;
        let plan = self.aliased(plan, &cte.alias)?;
        self.planned.insert(index, (plan.clone(), self.size - before));
        Ok(plan)
    }

    fn aliased(&self, mut plan: LogicalPlan, alias: &TableAlias) -> Result<LogicalPlan, PlanError> {
        let (columns, name) = (node::columns(&plan), &alias.name);
        if !alias.columns.is_empty() {
            if alias.columns.len() != columns.len() {
                let (has, named) = (columns.len(), alias.columns.len());
                return Err(self.text.error(name.span, format_args!("`{name}` has {has} columns, but names {named}")));
            }
            let renamed =
                columns.into_iter().zip(&alias.columns).map(|((.., value), new)| (None, new.name.value.clone(), value));
            plan = node::project(plan, renamed.collect()).map_err(|error| self.text.locate(error, name.span))?;
        }
        let plan = LogicalPlanBuilder::from(plan).alias(TableReference::bare(name.value.as_str()));
        plan.and_then(LogicalPlanBuilder::build).map_err(|error| self.text.locate(mistake(error), name.span))
    }
}
