//! The source's options, settled, and the columns that the pipeline was planned with.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use tailrace_core::database::{self, ColumnInfo, TableName};
use tailrace_core::schema::INFERRED;
use tailrace_core::{Context, Delivery, Error, Result, SourcePlan, evolution};

use super::choice::Choice;
use crate::binlog::Binlog;
use crate::catalog::{self, Case, Shapes};
use crate::charset::Charsets;
use crate::fault::Explain;
use crate::name::{list, qualified, same_column};
use crate::server::Server;
use crate::shape::Shape;

/// What every mode has.
pub(super) struct Plan {
    pub server: Server,
    pub choice: Choice,
    pub key: Option<Vec<String>>,
    pub dates_as_text: bool,
    pub charsets: Charsets,
    pub is_cdc: bool,
    /// It fills a lookup table, whose columns do not change.
    pub is_lookup: bool,
}

/// Each table's index and columns in [`Context::schema`].
pub(super) enum Planned {
    One(SchemaRef),
    Many(BTreeMap<TableName, (usize, SchemaRef)>),
}

impl Planned {
    pub fn new(cx: &Context) -> Self {
        let Some(tables) = database::tables(&cx.schema) else { return Self::One(cx.schema.clone()) };
        Self::Many(tables.into_iter().enumerate().map(|(index, (name, fields))| (name, (index, fields))).collect())
    }

    pub fn get(&self, name: &TableName) -> Option<(usize, &SchemaRef)> {
        match self {
            Self::One(fields) => Some((0, fields)),
            Self::Many(tables) => tables.get(name).map(|(index, fields)| (*index, fields)),
        }
    }

    pub fn require(&self, name: &TableName) -> Result<(usize, SchemaRef)> {
        let unplanned = || Error::fatal(format_args!("the table `{name}` is not among those that were planned"));
        self.get(name).map(|(index, fields)| (index, fields.clone())).ok_or_else(unplanned)
    }
}

impl Plan {
    pub fn complete(self: &Arc<Self>, source: SourcePlan) -> SourcePlan {
        let (discovering, probing) = (self.clone(), self.clone());
        let source = source.discover(move || discovering.clone().discover()).probe(move || probing.clone().probe());
        let source = source.has_tables(matches!(self.choice, Choice::Many { .. }));
        source.guarantee(Delivery::ExactlyOnce, "its position is kept in state")
    }

    async fn discover(self: Arc<Self>) -> Result<SchemaRef> {
        let mut shapes = self.first_shapes(&mut self.server.connect().await?).await?;
        shapes.iter_mut().try_for_each(|(name, shape)| self.fit(name, shape, None))?;
        let schema = self.schema(shapes.iter());
        Ok(if self.is_lookup { Arc::new(Schema::new(schema.fields().clone())) } else { schema })
    }

    async fn probe(self: Arc<Self>) -> Result<()> {
        let mut connection = self.server.connect().await?;
        let binlog = if self.is_cdc { Some(Binlog::check(&self.server, &mut connection).await?) } else { None };
        for (name, mut shape) in self.first_shapes(&mut connection).await? {
            self.fit(&name, &mut shape, None)?;
            binlog.iter().try_for_each(|binlog| binlog.check_database(&name.schema))?;
            let query = format!("select 1 from {} limit 0", qualified(&name));
            connection.query_drop(query).await.trying(&format!("read the table `{name}`"))?;
        }
        Ok(())
    }

    async fn first_shapes(&self, connection: &mut Conn) -> Result<Shapes> {
        let case = Case::of(connection).await?;
        let shapes = self.shapes(connection, case).await?;
        self.choice.check_found(case, &shapes.keys().cloned().collect())?;
        Ok(shapes)
    }

    /// The tables that it reads, as they are now.
    pub async fn shapes(&self, connection: &mut Conn, case: Case) -> Result<Shapes> {
        let names = self.choice.names(connection, case).await?;
        let shapes = catalog::shapes(connection, case, &names).await?;
        let Choice::One(name) = &self.choice else { return Ok(shapes) };
        if shapes.is_empty() {
            return Err(catalog::missing(name));
        }
        let schemas = std::slice::from_ref(&name.schema);
        if self.is_cdc
            && BTreeSet::from_iter(catalog::names(connection, case, Some(schemas)).await?).is_disjoint(&names)
        {
            return Err(Error::fatal(format_args!("`{name}` is a view, whose changes the binlog does not have")));
        }
        Ok(shapes)
    }

    /// Gives the columns of a table that is new to the source the ids and the key that they were planned with.
    pub fn fit(&self, name: &TableName, shape: &mut Shape, planned: Option<&SchemaRef>) -> Result<()> {
        let known = planned.iter().flat_map(|planned| planned.fields());
        let known = Vec::from_iter(known.filter_map(|field| Some((field.name().clone(), ColumnInfo::of(field).id?))));
        assign_ids(shape, &known, known.iter().map(|(_, id)| *id).collect());
        let key = planned.and_then(|planned| planned_key(shape, planned));
        self.choose_key(name, shape, key)
    }

    /// The option `key` comes first, then the key so far while it is still one, and then the table's own.
    pub fn choose_key(&self, name: &TableName, shape: &mut Shape, so_far: Option<Vec<usize>>) -> Result<()> {
        let Some(names) = self.key.as_ref().filter(|_| matches!(self.choice, Choice::One(_))) else {
            shape.key = so_far.filter(|key| shape.can_be_key(key)).unwrap_or_else(|| shape.key.clone());
            return Ok(());
        };
        let key = names.iter().map(|column| shape.require(name, column)).collect::<Result<Vec<_>>>()?;
        if !shape.can_be_key(&key) && (self.is_cdc || key.iter().any(|column| shape.columns[*column].is_nullable)) {
            let own = list(shape.key.iter().map(|column| &shape.columns[*column].name));
            return Err(Error::fatal(format_args!(
                "`{name}` has no unique index on ({}) that is also `not null`: set `key: [{own}]`",
                list(names)
            )));
        }
        shape.key = key;
        Ok(())
    }

    fn schema<'a>(&self, shapes: impl Iterator<Item = (&'a TableName, &'a Shape)>) -> SchemaRef {
        let mut tables = shapes.map(|(name, shape)| (name.clone(), Arc::new(shape.schema(self.dates_as_text))));
        match self.choice {
            Choice::One(_) => tables.next().map_or_else(|| Arc::new(Schema::empty()), |(_, fields)| fields),
            Choice::Many { .. } => database::of_tables(tables),
        }
    }

    /// The columns to plan with for tables of these shapes, unless the pipeline has them or has declared its own.
    pub fn new_columns<'a>(
        &self,
        cx: &Context,
        shapes: impl Iterator<Item = (&'a TableName, &'a Shape)>,
    ) -> Result<Option<SchemaRef>> {
        let mut shapes = shapes.peekable();
        // With no table left, the pipeline stays as it is until one is created.
        if !cx.schema.metadata().contains_key(INFERRED) || shapes.peek().is_none() {
            return Ok(None);
        }
        let evolved = evolution::evolve(&cx.schema, &self.schema(shapes)).map_err(|error| {
            Error::fatal(format_args!(
                "{error}. Change it back, or leave the table out, or change the sinks' tables to match and run with \
                 `--reset {}`, which copies the tables again",
                cx.operator
            ))
        })?;
        Ok(Some(evolved).filter(|evolved| *evolved != cx.schema))
    }
}

/// The columns of the key that a table was planned with, if it has them. Where a new column of the same type has one's
/// place in the table's own key, that one was renamed with no statement to say so, and the new one gets its id.
pub(super) fn planned_key(shape: &mut Shape, planned: &Schema) -> Option<Vec<usize>> {
    let (names, ids) = (database::key(planned)?, planned.fields().iter().map(|field| ColumnInfo::of(field).id));
    let ids = BTreeSet::from_iter(ids.flatten());
    let column = |(place, name): (usize, &String)| {
        let field = planned.field_with_name(name).ok()?;
        let id = ColumnInfo::of(field).id?;
        shape.columns.iter().position(|column| column.id == id).or(shape.find(name)).or_else(|| {
            let index = *shape.key.get(place).filter(|_| shape.key.len() == names.len())?;
            let column = &mut shape.columns[index];
            let is_renamed = !ids.contains(&column.id) && column.declared.arrow() == *field.data_type();
            is_renamed.then(|| column.id = id).map(|()| index)
        })
    };
    names.iter().enumerate().map(column).collect()
}

/// Gives each column the id of its name among `known`, or else one that is not `taken`.
pub(super) fn assign_ids(shape: &mut Shape, known: &[(String, i64)], mut taken: BTreeSet<i64>) {
    for column in &mut shape.columns {
        match known.iter().find(|(name, _)| same_column(name, &column.name)) {
            Some((_, id)) => column.id = *id,
            None => {
                while !taken.insert(column.id) {
                    column.id += 1;
                }
            }
        }
    }
}
