//! A source, which is planned before its columns are known, since finding them may take its plan.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use serde_json::Value;
use tailrace_core::host::{Opaque, PlannedSource};
use tailrace_core::{Mode, PlanError, Planning, Registry, SourcePlan, changes, database, row, schema};
use tailrace_engine::{Node, NodeRole, RECEIVED_AT, SourceNode, SourceTable, offer_arrival_time};

use super::mirror;
use super::operator::{SourceOptions, Written};

pub(super) struct Source {
    pub written: Written<SourceOptions>,
    pub plan: PlannedSource,
    /// Its columns, if they do not depend on the input.
    pub declared: Option<SchemaRef>,
    metadata: Vec<(Field, String)>,
}

impl Source {
    pub fn plan(name: &str, options: &Value, registry: &Registry, folder: &Path) -> Result<Self, PlanError> {
        let written = Written::<SourceOptions>::read::<SourcePlan>(name, options, registry)?;
        let mut no_input = Arc::new(Schema::empty());
        let mut cx = Planning::new(registry, folder, &mut no_input);
        let mut plan = written.plan::<SourcePlan>(registry, &mut cx)?.into_inner();
        offer_arrival_time(&mut plan);
        let kind = &written.kind;
        let one_table =
            [("schema", written.common.schema.is_some()), ("event_time", written.common.event_time.is_some())];
        if let Some((option, _)) = one_table.iter().find(|(_, is_set)| plan.has_tables && *is_set) {
            let error = PlanError::new(format_args!("`{option}` is about one table, and the source has `tables`"));
            return Err(error.hint("use a query over that table, or a source with `table`").at_key(option));
        }
        let declared = declared_columns(&plan, written.common.schema.as_ref(), &format!("the {kind} source"), &mut cx)?;

        let of_format = plan.reader.as_ref().map(|reader| reader.format().metadata()).unwrap_or_default();
        let offered = || of_format.iter().chain(&plan.metadata);
        let column = |(column, field): (&String, &String)| match offered().find(|at| at.name() == field) {
            Some(offered) => Ok((offered.clone().with_name(column), field.clone())),
            None => Err(PlanError::new(format_args!("the {kind} source has no metadata `{field}`"))
                .suggest(field, offered().map(Field::name))
                .at(column)
                .at("metadata")),
        };
        let metadata = written.common.metadata.iter().map(column).collect::<Result<_, _>>()?;
        Ok(Self { written, plan, declared, metadata })
    }

    /// Its node, unless its columns are neither declared nor `found`.
    pub fn node(&self, found: Option<&SchemaRef>) -> Result<Option<Node>, PlanError> {
        let Some(schema) = self.declared.as_ref().or(found) else { return Ok(None) };
        let options = &self.written.common;
        let (source, tables) = match (database::tables(schema), self.plan.has_tables) {
            (None, false) => (self.with_columns(schema)?, Vec::new()),
            (Some(tables), true) => {
                let tables = tables.into_iter().map(|(name, columns)| match self.with_columns(&columns) {
                    Ok(source) => Ok(SourceTable { name, source }),
                    Err(error) => Err(in_table(error, &name)),
                });
                let tables = tables.collect::<Result<Vec<_>, _>>()?;
                let mut whole =
                    tables.first().ok_or_else(|| PlanError::new("it has no table").at("tables"))?.source.clone();
                if whole.plan.mode.is_updating() {
                    whole.plan.mode = Mode::Retract { key: None };
                }
                (SourceNode { schema: schema.clone(), ..whole }, tables)
            }
            _ => return Err(PlanError::new("it has changed between `table` and `tables` since its last run")),
        };
        let event_time = options.event_time.as_ref().map(|option| option.plan(&source.output(), self.plan.ends));
        let node = self.written.node(Vec::new(), options.on_error, NodeRole::Source(source));
        Ok(Some(Node { event_time: event_time.transpose()?, tables: tables.into(), ..node }))
    }

    fn with_columns(&self, schema: &SchemaRef) -> Result<SourceNode, PlanError> {
        let options = &self.written.common;
        check_format(&self.plan, schema, options.schema.is_some())?;
        if let Some(column) = options.metadata.keys().find(|column| schema.index_of(column).is_ok()) {
            let error = PlanError::new(format_args!("the source has a column `{column}` already"));
            return Err(error.hint("give this one another name").at_key(column).at("metadata"));
        }
        let mut source = SourceNode {
            plan: self.plan.clone(),
            schema: schema.clone(),
            inferred: self.declared.is_none(),
            metadata: self.metadata.clone(),
            max_rate: options.max_rate,
        };
        let asked = Vec::from_iter(options.metadata.values().map(String::as_str));
        source.plan.mode = match (&self.plan.find_mode, &self.plan.reader) {
            (Some(find_mode), _) => find_mode(schema, &asked)?,
            (None, Some(reader)) => reader.format().mode(schema, &asked).map_err(|error| error.at("format"))?,
            (None, None) => Mode::Append,
        };
        if let Mode::Retract { .. } = source.plan.mode
            && let Some((column, _)) = options.metadata.iter().find(|(_, field)| *field == RECEIVED_AT)
        {
            let error = PlanError::new("a delete finds its row by every column, and would arrive at another time");
            return Err(error.hint("remove it, or give the source a key").at(column).at("metadata"));
        }
        if source.plan.mode.is_updating() {
            if options.event_time.is_some() {
                let error = PlanError::new("its rows change, so no watermark can say that they are complete");
                let hint = "remove it: a window over updating rows needs none. For an `asof join`, read the log of \
                            changes with `metadata: {op: op}`, and make it a table with an `upsert`";
                return Err(error.hint(hint).at_key("event_time"));
            }
            add_weights(&mut source)?;
        }
        Ok(source)
    }
}

/// Says which of a source's tables a mistake is about.
pub(super) fn in_table(mut error: PlanError, table: &database::TableName) -> PlanError {
    error.message = format!("the table `{table}`: {}", error.message);
    error
}

/// Gives an updating source the columns of its stream's batches.
fn add_weights(source: &mut SourceNode) -> Result<(), PlanError> {
    row::layout(source.output().fields()).map_err(PlanError::new)?;
    let is_mirrored = mirror::keeps(source).is_some();
    if is_mirrored || matches!(source.plan.mode, Mode::Upsert { .. }) {
        // A delete need hold only its key, and the row that clears a table holds nothing.
        let (key, fields) = (source.plan.mode.key().unwrap_or_default(), source.schema.fields().iter().enumerate());
        let fields =
            fields.map(|(column, field)| field.as_ref().clone().with_nullable(is_mirrored || !key.contains(&column)));
        source.schema = Arc::new(Schema::new_with_metadata(Vec::from_iter(fields), source.schema.metadata().clone()));
    }
    let of_format = source.plan.reader.as_ref().map(|reader| reader.format().metadata()).unwrap_or_default();
    if of_format.iter().any(|field| field.name() == SourcePlan::UNCHANGED) {
        source.metadata.push((changes::unchanged_field().as_ref().clone(), SourcePlan::UNCHANGED.to_owned()));
    }
    source.metadata.push((changes::weighted(&Schema::empty()).field(0).clone(), SourcePlan::WEIGHT.to_owned()));
    Ok(())
}

/// The columns of `owner` ("the file source"), if its plan or its `schema` option tells them.
pub(super) fn declared_columns(
    plan: &PlannedSource,
    option: Option<&Value>,
    owner: &str,
    cx: &mut Planning<'_>,
) -> Result<Option<SchemaRef>, PlanError> {
    let declared = match (&plan.schema, option) {
        (Some(fixed), Some(_)) => {
            let error = PlanError::new(format_args!("{owner} takes no `schema`")).at_key("schema");
            return Err(error.hint(format_args!("its columns are {}", schema::describe(fixed.fields()))));
        }
        (Some(fixed), None) => Some(fixed.clone()),
        (None, Some(columns)) => Some(cx.columns(columns).map_err(|error| error.at("schema"))?),
        (None, None) => plan.reader.as_ref().and_then(|reader| reader.format().schema()),
    };
    if declared.is_none() && plan.discover.is_none() {
        let error = PlanError::new(format_args!("{owner} needs a `schema`"));
        return Err(error.hint("add its columns, such as `schema: {id: bigint, name: text}`"));
    }
    Ok(declared)
}

/// Checks that its format can give these columns.
pub(super) fn check_format(plan: &PlannedSource, schema: &SchemaRef, is_written: bool) -> Result<(), PlanError> {
    match plan.reader.as_ref().and_then(|reader| reader.format().decoder(schema).err()) {
        Some(error) if error.path.is_empty() && is_written => Err(error.at("schema")),
        Some(error) => Err(error.at("format")),
        None => Ok(()),
    }
}
