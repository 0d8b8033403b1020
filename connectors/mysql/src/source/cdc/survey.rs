//! Brings the tables' states up to the catalog.
//!
//! The catalog is ahead of the log. So a survey reads the catalog, and also every statement from where the source is up
//! to that moment, and deals with them all at once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use mysql_async::prelude::Queryable;
use tailrace_core::database::TableName;
use tailrace_core::{Error, Result, TablePhase};

use super::cascades::cascading;
use super::follower::Follower;
use super::migration::Migration;
use super::state::{NextShape, TableState};
use crate::binlog::{Effect, Effects, Position, scan};
use crate::catalog::{self, Shapes};
use crate::fault::{Explain, is_stale};
use crate::name::qualified;
use crate::shape::Shape;

/// The catalog at one position, and the statements that led to it.
struct Survey {
    read: Shapes,
    /// The other tables whose changes reach those through foreign keys.
    watched: Shapes,
    statements: Vec<(Position, Effects)>,
    /// Where those begin.
    from: Position,
    /// No statement concerns these tables from `settled` up to `to`.
    settled: Position,
    to: Position,
}

impl Follower {
    /// Whether a statement may change the source's tables, or which they are. A truncate is taken as a change of rows.
    pub fn is_concerned(&self, effects: &Effects) -> bool {
        let is_new = |name| !self.tables.contains_key(name) && self.cdc.plan.choice.has(self.binlog.case, name);
        let changes = |effect: &Effect| !matches!(effect, Effect::Created | Effect::Truncated);
        effects.tables().any(is_new) || self.tables.keys().any(|name| effects.on(name).any(changes))
    }

    /// Gives new columns if the pipeline must be planned again before the source goes on.
    pub async fn survey(&mut self) -> Result<Option<SchemaRef>> {
        if self.output.has_records() {
            self.send().await?;
        }
        let mut survey = self.look().await?;
        let (mut tables, mut lost) = (BTreeMap::new(), Vec::new());
        let (read, watched) = (std::mem::take(&mut survey.read), std::mem::take(&mut survey.watched));
        for (name, shape, is_read) in with(read, true).chain(with(watched, false)) {
            self.binlog.check_database(&name.schema)?;
            let (table, why) = self.next_state(&name, shape, is_read, &survey)?;
            lost.extend(why.map(|why| (name.clone(), why)));
            tables.insert(name, table);
        }
        let columns = self.new_columns(&tables)?;

        for (name, old) in &self.tables {
            // Its last changes are still ahead in the log, and can no longer be decoded.
            lost.extend((!tables.contains_key(name)).then(|| (name.clone(), "it is gone")));
            if old.is_read && tables.get(name).is_none_or(|table| !table.is_read) {
                tracing::warn!("{}: the table `{name}` is gone, or is no longer among its tables", self.operator());
                self.output.cx.metrics.table(&name.to_string(), |progress| progress.phase = TablePhase::Skipped);
            }
        }
        self.changed.extend(self.tables.keys().chain(tables.keys()).cloned());
        self.tables = tables;
        self.readers.retain(|name, _| self.tables.contains_key(name));
        self.cascades.link(&self.tables, self.binlog.logs_cascades);
        for (name, why) in lost {
            self.copy_again(&name, why)?;
            for child in self.cascades.descendants(&name) {
                self.copy_again(&child, &format!("it has a foreign key to `{name}`"))?;
            }
        }
        (self.state.surveyed_to, self.state.logs_cascades) = (survey.to, self.binlog.logs_cascades);
        self.needs_survey |= self.tables.values().any(TableState::needs_survey);
        self.send().await?;
        Ok(columns)
    }

    async fn look(&mut self) -> Result<Survey> {
        let from = self.state.surveyed_to.max(self.state.at);
        let (mut statements, mut scanned_to) = (Vec::new(), from);
        loop {
            let settled = Position::settled(&mut self.connection).await?;
            let read = self.cdc.plan.shapes(&mut self.connection, self.binlog.case).await;
            let watched = match &read {
                Ok(read) => self.ancestors(read).await?,
                Err(_) => Shapes::new(),
            };
            let to = Position::latest(&mut self.connection).await?;
            statements.extend(scan(&self.binlog, scanned_to, to, self.operator()).await?.statements);
            let mut meanwhile = statements.iter().filter(|(at, _)| *at >= settled).map(|(_, effects)| effects);
            let names_watched = |effects: &Effects| effects.tables().any(|name| watched.contains_key(name));
            if !meanwhile.any(|it| it.truncated().is_none() && (self.is_concerned(it) || names_watched(it))) {
                return Ok(Survey { read: read?, watched, statements, from, settled, to });
            }
            scanned_to = to;
        }
    }

    async fn ancestors(&mut self, read: &Shapes) -> Result<Shapes> {
        let (mut watched, mut asked) = (Shapes::new(), BTreeSet::from_iter(read.keys().cloned()));
        while !self.binlog.logs_cascades {
            let keys = read.values().chain(watched.values()).flat_map(cascading);
            let parents = BTreeSet::from_iter(keys.map(|(_, key)| key.parent.clone()).filter(|it| !asked.contains(it)));
            if parents.is_empty() {
                break;
            }
            watched.extend(catalog::shapes(&mut self.connection, self.binlog.case, &parents).await?);
            for parent in parents.iter().filter(|parent| !watched.contains_key(parent)) {
                let query = format!("select 1 from {} limit 0", qualified(parent));
                // A foreign key may outlive its parent, but one that is only hidden may change rows unseen.
                match self.connection.query_drop(query).await {
                    Err(error) if is_stale(&error) => {}
                    other => {
                        other.trying(&format!("read `{parent}`, whose changes cascade to a table that it reads"))?
                    }
                }
            }
            asked.extend(parents);
        }
        Ok(watched)
    }

    /// A table's state after the survey, and why it must be copied again if it must.
    fn next_state(
        &self,
        name: &TableName,
        mut shape: Shape,
        is_read: bool,
        survey: &Survey,
    ) -> Result<(TableState, Option<&'static str>)> {
        let (plan, planned) = (&self.cdc.plan, self.planned.get(name).filter(|_| is_read).map(|(_, fields)| fields));
        let migration = Migration::new(name, &survey.statements);
        let Some(mut table) = self.tables.get(name).filter(|table| table.is_read == is_read).cloned() else {
            if is_read {
                plan.fit(name, &mut shape, planned)?;
            }
            let known_from = if migration.is_empty() { survey.from } else { survey.settled };
            let mut table = TableState::new(name.clone(), is_read, shape, known_from);
            if is_read && self.state.is_first_copy && !self.cdc.takes_snapshot {
                table.given_from = known_from;
                self.output.cx.metrics.table(&name.to_string(), |progress| progress.phase = TablePhase::Following);
            } else {
                table.copy_again();
            }
            return Ok((table, None));
        };
        table.shape_at(self.state.at);
        let old = table.newest_shape().clone();
        let key = migration.carry_ids(&old, &mut shape, planned);
        if is_read {
            plan.choose_key(name, &mut shape, key)?;
        }
        let watches_cascades = !self.binlog.logs_cascades || !self.state.logs_cascades;
        let why = match migration.why_rows_differ(&table, &shape, planned, self.output.is_updating, watches_cascades) {
            None if self.binlog.logs_cascades != self.state.logs_cascades && cascading(&shape).next().is_some() => {
                Some("the server has changed how it logs what foreign keys do")
            }
            why => why,
        };
        let shape = if shape == *old { old } else { Arc::new(shape) };
        match (migration.span(), &mut table.next) {
            _ if why.is_some() => (table.shape, table.next, table.known_from) = (shape, None, survey.settled),
            (Some((first_statement, last_statement)), next) => {
                *next = Some(NextShape { first_statement, last_statement, shape });
            }
            (None, Some(next)) => next.shape = shape,
            (None, None) => table.shape = shape,
        }
        Ok((table, why))
    }

    /// Has a table copied again, since the log does not tell what happened to it.
    pub fn copy_again(&mut self, name: &TableName, why: &str) -> Result<()> {
        let Some(table) = self.tables.get_mut(name).filter(|table| table.is_read) else { return Ok(()) };
        let has_begun = table.given_from != Position::NEVER;
        table.copy_again();
        self.changed.insert(name.clone());
        self.needs_survey = true;
        match self.planned.get(name).filter(|_| has_begun) {
            Some((index, _)) if !self.output.is_updating => {
                let message =
                    format!("some changes to `{name}` are missing, since {why}. Its rows follow again as `read`");
                self.output.reject(index, name, Error::invalid(message))?;
            }
            Some(_) => tracing::info!("{}: copying `{name}` again, since {why}", self.operator()),
            None => {}
        }
        Ok(())
    }

    pub fn operator(&self) -> &str {
        &self.output.cx.operator
    }
}

fn with(shapes: Shapes, is_read: bool) -> impl Iterator<Item = (TableName, Shape, bool)> {
    shapes.into_iter().map(move |(name, shape)| (name, shape, is_read))
}
