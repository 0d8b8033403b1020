//! The clauses of `match_recognize`, read and checked.

use std::collections::HashSet;

use datafusion_expr::sqlparser::ast::{
    self, AfterMatchSkip, FunctionArg, FunctionArgExpr, Ident, OrderByExpr, RowsPerMatch, Spanned, SymbolDefinition,
    TableFactor,
};
use datafusion_expr::{Expr, LogicalPlan, SortExpr};
use tailrace_core::PlanError;
use tailrace_core::schema::timestamp_nanos;

use super::{Planner, SELECT_SIZE};
use crate::bind::binder::Binder;
use crate::bind::sorted;
use crate::extension::Extension;
use crate::node::{self, Named};
use crate::pattern::{Automaton, Names, Recognize, References, Skip, is_marker};
use crate::properties::Properties;
use crate::time_domain::TimeDomain;

impl Planner<'_, '_> {
    pub(super) fn pattern(&mut self, relation: TableFactor, visible: &[usize]) -> Result<LogicalPlan, PlanError> {
        let TableFactor::MatchRecognize {
            table,
            partition_by,
            order_by,
            measures,
            rows_per_match,
            after_match_skip,
            pattern,
            mut symbols,
            alias,
        } = relation
        else {
            return self.relation(relation, visible);
        };
        let (text, defined_at) = (self.text, symbols[0].symbol.span);
        let (span, pattern_span) = (text.keyword("match_recognize", defined_at), text.keyword("pattern", defined_at));
        if matches!(rows_per_match, Some(RowsPerMatch::AllRows(_))) {
            let error = text.error(text.keyword("all", pattern_span), "`all rows per match` is not supported");
            return Err(error.hint("measure `array_agg(…)` of the rows, and `unnest` that"));
        }
        let input = self.pattern_input(*table, visible)?;
        if Properties::of(&input).is_updating {
            let error = text.error(span, "`match_recognize` needs rows that do not change, but its rows are updating");
            return Err(error.hint("read a source's changes as a log, with `metadata: {op: op}`"));
        }
        let Some(first) = order_by.first() else {
            return Err(text.error(span, "`match_recognize` needs an `order by`").hint("order it by its event time"));
        };
        let (time, clock) = self.pattern_time(first, &input)?;
        let (mut columns, order) = self.partitions(&partition_by, &order_by, &input)?;

        let automaton = Automaton::new(&pattern).map_err(|error| text.locate(error, pattern_span))?;
        let within = is_marker(&symbols[0].symbol).then(|| self.length(&symbols.remove(0).definition)).transpose()?;
        let skip = self.skip(after_match_skip, &automaton)?;
        let mut names = Names::new(text, &input, &automaton.variables, &time)?;
        let (mut defined, mut measured) = (References::default(), References::default());
        let conditions = self.definitions(&symbols, &automaton, &mut names, &mut defined)?;
        if let Some(greedy) = (0..conditions.len()).find(|it| conditions[*it].is_none() && automaton.is_greedy(*it)) {
            let name = &automaton.variables[greedy];
            let error = text
                .error(pattern_span, format_args!("`{name}` is greedy and has no condition, so it takes every row"));
            return Err(error.hint("define it, or make its quantifier reluctant with a `?`"));
        }

        // The operator's own columns for the keys have names that no reference has.
        let keys = Vec::from_iter(columns.iter().map(|(.., key)| key.expr.clone()));
        let mut own = Vec::new();
        for (index, (.., key)) in columns.iter_mut().enumerate() {
            let name = format!("partition key {index}");
            key.expr = datafusion_common::Column::from_name(&name).into();
            own.push((None, name, key.clone()));
        }
        let mut taken = HashSet::<String>::from_iter(columns.iter().map(|(_, name, _)| name.to_lowercase()));
        for ast::Measure { expr, alias } in &measures {
            if !taken.insert(alias.value.to_lowercase()) {
                return Err(text.error(alias.span, format_args!("the matches already have a column `{}`", alias.value)));
            }
            columns.push((None, alias.value.clone(), names.bind(expr, None, &mut measured)?));
        }
        if columns.is_empty() {
            return Err(text.error(span, "the matches have no column").hint("add `measures`"));
        }
        self.grow(SELECT_SIZE + names.expressions)?;

        let schema = node::schema_of(&[own, measured.columns()].concat())?;
        let words = format!("({pattern}) {}", skip.words(&automaton)).to_lowercase();
        let operator = Recognize {
            keys,
            time,
            clock,
            order,
            words,
            automaton: automaton.into(),
            skip,
            within,
            conditions,
            defined,
            measured,
            schema: schema.clone(),
        };
        let plan = node::project(Extension::plan(operator, vec![input], schema), columns)?;
        match alias {
            Some(alias) => self.aliased(plan, &alias),
            None => self.unnamed(plan),
        }
    }

    fn pattern_input(&mut self, table: TableFactor, visible: &[usize]) -> Result<LogicalPlan, PlanError> {
        if let TableFactor::Table { name, args: Some(args), alias, .. } = &table
            && name.0[0].as_ident().is_some_and(is_marker)
        {
            let [FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Subquery(subquery)))] = &args.args[..] else {
                return Err(self.text.error(name.span(), "expected a `select` in these brackets"));
            };
            let plan = self.subquery((**subquery).clone(), visible)?;
            return alias.as_ref().map_or(Ok(plan.clone()), |alias| self.aliased(plan, alias));
        }
        self.relation(table, visible)
    }

    fn pattern_time(&self, by: &OrderByExpr, input: &LogicalPlan) -> Result<(Expr, TimeDomain), PlanError> {
        let refusal = || self.text.error(by.expr.span(), "a pattern's rows are first ordered by event time, ascending");
        if by.expr.to_string().eq_ignore_ascii_case("processing_time()") {
            return Err(refusal().hint("compute `now()` in an earlier processor, and declare it as its `event_time`"));
        }
        // The hint of a window offers processing time.
        let (time, clock) = self.event_time(&by.expr, input).map_err(|mut error| {
            error.hint = error
                .hint
                .map(|hint| hint.replace(", or `processing_time()`", "").replace("; or write `processing_time()`", ""));
            error
        })?;
        if clock.is_processing || !sorted(time.clone(), &by.options)?.asc { Err(refusal()) } else { Ok((time, clock)) }
    }

    /// The keys of `partition by`, and the order of a partition's rows that are in one microsecond.
    fn partitions(
        &self,
        keys: &[ast::Expr],
        order: &[OrderByExpr],
        input: &LogicalPlan,
    ) -> Result<(Vec<Named>, Vec<SortExpr>), PlanError> {
        let mut binder = Binder::new(self.text, input.schema(), &[]);
        let mut keys = keys.iter().map(|key| Ok(binder.bind(key)?.expr)).collect::<Result<Vec<_>, PlanError>>()?;
        binder.refuse_aggregates("partition by")?;
        let has_nanos = binder.bind(&order[0].expr)?.kind == timestamp_nanos();
        let ties = &order[usize::from(!has_nanos)..];
        let order = ties.iter().map(|by| sorted(binder.bind(&by.expr)?.expr, &by.options)).collect::<Result<_, _>>()?;
        binder.refuse_aggregates("order by")?;
        let mut known = HashSet::new();
        keys.retain(|key| known.insert(key.clone()));
        Ok((node::named(&keys, input.schema())?.into_iter().map(|(_, name, key)| (None, name, key)).collect(), order))
    }

    fn variable(&self, word: &Ident, automaton: &Automaton) -> Result<usize, PlanError> {
        automaton.variable(word).ok_or_else(|| {
            let error = self.text.error(word.span, format_args!("the pattern has no variable `{}`", word.value));
            error.suggest(&word.value, &automaton.variables)
        })
    }

    fn skip(&self, written: Option<AfterMatchSkip>, automaton: &Automaton) -> Result<Skip, PlanError> {
        Ok(match written {
            // The standard skips past the last row by default, but Flink does not.
            None | Some(AfterMatchSkip::ToNextRow) => Skip::ToNextRow,
            Some(AfterMatchSkip::PastLastRow) => Skip::PastLastRow,
            Some(AfterMatchSkip::ToLast(word)) => Skip::ToLast(self.variable(&word, automaton)?),
            Some(AfterMatchSkip::ToFirst(word)) => {
                let variable = self.variable(&word, automaton)?;
                if automaton.openers().all(|opener| opener == variable) {
                    let error =
                        self.text.error(word.span, "every match begins at that row, so it would be found again");
                    return Err(error.hint("write `after match skip to next row`"));
                }
                Skip::ToFirst(variable)
            }
        })
    }

    /// The condition of each variable.
    fn definitions(
        &self,
        written: &[SymbolDefinition],
        automaton: &Automaton,
        names: &mut Names<'_>,
        references: &mut References,
    ) -> Result<Vec<Option<Expr>>, PlanError> {
        let mut conditions = vec![None; automaton.variables.len()];
        for SymbolDefinition { symbol, definition } in written {
            let variable = self.variable(symbol, automaton)?;
            if conditions[variable].replace(names.bind(definition, Some(variable), references)?.expr).is_some() {
                return Err(self.text.error(symbol.span, format_args!("`{}` is defined twice", symbol.value)));
            }
        }
        Ok(conditions)
    }
}
