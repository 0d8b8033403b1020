//! A source, which is planned before its columns are known, since finding them may take its plan.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use serde_json::Value;
use tailrace_core::host::{Opaque, PlannedSource};
use tailrace_core::{Mode, PlanError, Planning, Registry, SourcePlan, changes, row, schema};
use tailrace_engine::{Node, NodeRole, SourceNode};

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
        let plan = written.plan::<SourcePlan>(registry, &mut cx)?.into_inner();
        let kind = &written.kind;
        let declared = declared_columns(&plan, written.common.schema.as_ref(), &format!("the {kind} source"), &mut cx)?;

        let column = |(column, field): (&String, &String)| match plan.metadata.iter().find(|at| at.name() == field) {
            Some(offered) => Ok((offered.clone().with_name(column), field.clone())),
            None => Err(PlanError::new(format_args!("the {kind} source has no metadata `{field}`"))
                .suggest(field, plan.metadata.iter().map(Field::name))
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
        if let Some(find_mode) = &self.plan.find_mode {
            source.plan.mode = find_mode(schema, &Vec::from_iter(options.metadata.values().map(String::as_str)))?;
        }
        if source.plan.mode.is_updating() {
            if options.event_time.is_some() {
                let error = PlanError::new("its rows change, so no watermark can say that they are complete");
                return Err(error.hint("remove it: a window over updating rows needs none").at_key("event_time"));
            }
            add_weights(&mut source)?;
        }
        let event_time = options.event_time.as_ref().map(|option| option.plan(&source.output(), self.plan.ends));
        let node = self.written.node(Vec::new(), options.on_error, NodeRole::Source(source));
        Ok(Some(Node { event_time: event_time.transpose()?, ..node }))
    }
}

/// Gives an updating source the columns of its stream's batches.
fn add_weights(source: &mut SourceNode) -> Result<(), PlanError> {
    row::layout(source.output().fields()).map_err(PlanError::new)?;
    if let Mode::Upsert { key } = &source.plan.mode {
        // A delete need hold only its key.
        let fields = source.schema.fields().iter().enumerate();
        let fields = fields.map(|(column, field)| field.as_ref().clone().with_nullable(!key.contains(&column)));
        source.schema = Arc::new(Schema::new_with_metadata(Vec::from_iter(fields), source.schema.metadata().clone()));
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
