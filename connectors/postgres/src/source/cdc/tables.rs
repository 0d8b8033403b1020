//! Keeps the followed tables, their positions and the publication in step with the catalog.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use tailrace_core::database::TableName;
use tailrace_core::{Context, Error, Result, TablePhase};

use super::choice::{Choice, key_of, outputs};
use super::family::check_server;
use super::followed::{Followed, Output, is_updating};
use super::moment;
use super::plan::Cdc;
use super::progress::Progress;
use super::publication::Publication;
use super::shape::{Gap, Shape};
use super::survey::{Found, Version};
use crate::fault::Explain;
use crate::selection;
use crate::server::Connection;
use crate::source::position::start_anew;
use crate::source::scan::Bookmark;

pub(super) struct Tables {
    cdc: Arc<Cdc>,
    cx: Context,
    pub connection: Connection,
    pub version: Version,
    has_generated: bool,
    /// By output.
    pub followed: Vec<Arc<Followed>>,
    /// The outputs that each relation of the log belongs to.
    pub by_relation: HashMap<u32, Vec<usize>>,
    /// By output, what the log has missed and no copy makes up for. Each becomes a dead letter.
    pub gaps: Vec<(usize, String)>,
    /// The first place at which a table that is gone has given all of its changes.
    pub leaves_at: Option<u64>,
    /// The source cannot go on with the columns that it has.
    pub outgrown: Option<SchemaRef>,
    warned: BTreeSet<String>,
}

impl Tables {
    pub async fn connect(cdc: &Arc<Cdc>, cx: &Context) -> Result<Self> {
        let connection = cdc.server.connect().await?;
        // Its only commits are marks in the log, which no standby need wait for.
        connection.batch_execute("set synchronous_commit = local").await.trying("set up its session")?;
        let (has_generated, version) = (check_server(&connection).await?, Version::new(&connection).await?);
        let (followed, by_relation, gaps, leaves_at, outgrown, warned) = Default::default();
        let (cdc, cx) = (cdc.clone(), cx.clone());
        Ok(Self {
            cdc,
            cx,
            connection,
            version,
            has_generated,
            followed,
            by_relation,
            gaps,
            leaves_at,
            outgrown,
            warned,
        })
    }

    /// Surveys the catalog, with the publication of this name if there is one.
    pub async fn choose(&mut self, publication: Option<&str>, is_first: bool) -> Result<(Choice, Option<Publication>)> {
        let (survey, is_default) =
            (self.version.survey(&self.connection, &self.cdc.wanted).await?, self.cdc.publication.is_none());
        let publication = match publication {
            Some(name) => Publication::find(&self.connection, name, is_default, self.has_generated).await?,
            None => None,
        };
        let choice = Choice::new(&self.cdc, survey, publication.as_ref(), is_first)?;
        let theirs = publication.as_ref().filter(|publication| is_first && !publication.is_own);
        for found in choice.followed.iter().filter(|_| is_first) {
            self.cdc.key.iter().try_for_each(|key| found.family.check_key(&found.table, key))?;
            if let Some(gap) = theirs.and_then(|theirs| theirs.gap(found, &[]).or_else(|| theirs.missing_kinds())) {
                return Err(incomplete(&gap));
            }
            theirs.and_then(|theirs| theirs.harm(found)).map_or(Ok(()), |harm| Err(Error::fatal(harm)))?;
        }
        Ok((choice, publication))
    }

    /// Looks at the catalog anew. It publishes nothing unless it `publishes`.
    pub async fn survey(&mut self, progress: &mut Progress, publishes: bool) -> Result<()> {
        let (is_first, name) = (progress.log.lsn == 0, progress.log.publication.clone());
        let (choice, publication) = self.choose(Some(&name), is_first).await?;
        let mut publication = match publication {
            Some(publication) => Some(publication),
            None if !is_first => return Err(start_anew(&self.cx, &format!("the publication `{name}` was dropped"))),
            None if publishes => Some(Publication::create(&self.connection, &name, self.has_generated).await?),
            None => None,
        };
        if let Some(gap) = publication.as_ref().and_then(Publication::missing_kinds).filter(|_| !is_first) {
            return Err(start_anew(&self.cx, &format!("{gap}, so changes may have been missed: alter it first")));
        }
        for (name, why) in &choice.skipped {
            self.cx.metrics.table(&name.to_string(), |table| table.phase = TablePhase::Skipped);
            self.warn(format!("`{name}` is not followed: {why}"));
        }
        let leaving = self.leaving(&choice, progress).await?;
        let found = choice.columns(Some(&self.cx.schema), leaving.clone(), is_updating(&self.cx))?;
        let published = choice.followed.iter().flat_map(|found| found.family.published(&found.table));
        let published = BTreeMap::from_iter(published);
        let own = publication.as_mut().filter(|publication| publication.is_own && publishes);
        // A table that has lost its identity leaves the publication at once, whatever else follows.
        let outgrown = selection::evolved(&self.cx, &found);
        let outgrown =
            outgrown.and_then(
                |outgrown| if leaving.is_empty() { choice.require_some().map(|()| outgrown) } else { Ok(outgrown) },
            );
        if !matches!(outgrown, Ok(None)) {
            if let Some(own) = own {
                own.keep_tables(&self.connection, &published).await?;
            }
            self.outgrown = outgrown?;
            return Ok(());
        }
        self.follow(&choice, publication.as_ref(), progress).await?;
        if let Some(own) = publication.as_mut().filter(|publication| publication.is_own && publishes) {
            if own.missing_kinds().is_some() {
                own.publish_all_kinds(&self.connection).await?;
            }
            own.set_tables(&self.connection, &published).await?;
        }
        Ok(())
    }

    fn warn(&mut self, warning: String) {
        if !self.warned.contains(&warning) {
            tracing::warn!("{}: {warning}", self.cx.operator);
            self.warned.insert(warning);
        }
    }

    /// The tables that are gone, and whose last changes a log has yet to give.
    async fn leaving(&mut self, choice: &Choice, progress: &mut Progress) -> Result<Vec<(TableName, SchemaRef)>> {
        let (present, mut leaving) = (BTreeSet::from_iter(choice.followed.iter().map(|found| &found.name)), Vec::new());
        self.leaves_at = None;
        for (name, columns) in outputs(&self.cx.schema).into_iter().filter(|(name, _)| !present.contains(name)) {
            let (Some(name), key) = (name.clone(), key_of(name.as_ref())) else { continue };
            let Some(position) = progress.table(&key).filter(|_| !is_updating(&self.cx)) else { continue };
            let gone_at = match position.gone_at {
                Some(gone_at) => gone_at,
                None => moment::mark(&self.connection).await?,
            };
            let position = progress.table_mut(&key);
            (position.gone_at, position.copy) = (Some(gone_at), None);
            if gone_at > progress.log.lsn {
                self.leaves_at = Some(self.leaves_at.map_or(gone_at, |first| first.min(gone_at)));
                leaving.push((name, columns));
            }
        }
        Ok(leaving)
    }

    /// Gives each output its table, and notes what the log has missed of it.
    async fn follow(
        &mut self,
        choice: &Choice,
        publication: Option<&Publication>,
        progress: &mut Progress,
    ) -> Result<()> {
        let found = BTreeMap::from_iter(choice.followed.iter().map(|found| (&found.name, found)));
        self.followed.clear();
        for (index, (name, columns)) in outputs(&self.cx.schema).iter().enumerate() {
            let output = Output { index, name: name.as_ref(), columns };
            let followed = match (found.get(name), name) {
                (Some(found), _) => {
                    let followed =
                        Followed::new(&self.cdc, &self.cx, &output, found.table.clone(), found.family.clone())?;
                    self.check(&followed, found, columns, publication, progress).await?;
                    followed
                }
                (None, Some(name)) => {
                    let shape = progress.table(&key_of(Some(name))).map(|it| it.shape.clone()).unwrap_or_default();
                    Followed::leaving(&self.cdc, &self.cx, &output, name, &shape)?
                }
                (None, None) => return Err(start_anew(&self.cx, "it has changed between `table` and `tables`")),
            };
            let is_copied = progress.table(&followed.key).is_some_and(|position| position.copy.is_some());
            followed.report(&self.cx, |table| {
                table.phase = if is_copied { TablePhase::Waiting } else { TablePhase::Following }
            });
            self.followed.push(followed);
        }
        let keys = BTreeSet::from_iter(self.followed.iter().map(|followed| followed.key.as_str()));
        progress.keep_tables(|key| keys.contains(key));
        self.by_relation.clear();
        for followed in &self.followed {
            followed.relations.iter().for_each(|oid| self.by_relation.entry(*oid).or_default().push(followed.index));
        }
        Ok(())
    }

    async fn check(
        &mut self,
        followed: &Followed,
        found: &Found,
        columns: &SchemaRef,
        publication: Option<&Publication>,
        progress: &mut Progress,
    ) -> Result<()> {
        let (Found { table, family, .. }, is_first) = (found, progress.log.lsn == 0);
        // No change is missed while updates fail, and stopping would not cure them.
        match family.harm(table).or_else(|| publication?.harm(found)) {
            Some(harm) => self.warn(harm),
            None if followed.mode.is_updating() => {
                let key =
                    followed.mode.key().unwrap_or_default().iter().map(|column| columns.field(*column).name().clone());
                family.check_key(table, &Vec::from_iter(key))?;
            }
            None => {}
        }
        let read =
            followed.selection.columns.iter().map(|column| &table.columns[*column]).filter(|it| !it.is_generated);
        let unpublished =
            publication.and_then(|it| it.gap(found, &Vec::from_iter(read.map(|column| column.name.as_str()))));
        if let Some(gap) = unpublished.as_ref().filter(|_| publication.is_some_and(|publication| !publication.is_own)) {
            let missed = || start_anew(&self.cx, &format!("{gap}, so changes may have been missed: alter it first"));
            return Err(if is_first { incomplete(gap) } else { missed() });
        }
        let earlier = progress.table(&followed.key).filter(|_| !is_first).cloned();
        let shape = Shape::of(table, family, earlier.as_ref().map(|earlier| &earlier.shape));
        let Some(earlier) = earlier.filter(|earlier| earlier.gone_at.is_none()) else {
            let position = progress.table_mut(&followed.key);
            *position = Default::default();
            (position.shape, position.copy) = (shape, (self.cdc.takes_snapshot || !is_first).then(Bookmark::default));
            return Ok(());
        };
        let gap = match () {
            // Version 1 knew no more of the table.
            () if earlier.shape.numbers.is_empty() && earlier.shape.oid == shape.oid => None,
            () => earlier.shape.gap(&shape, table, family, self.copies_again(), &self.connection).await?,
        };
        if let Some(gap) = gap.or(unpublished.map(Gap::Rows)) {
            self.make_up_for(followed, &gap, progress)?;
        }
        if earlier.shape != shape {
            progress.table_mut(&followed.key).shape = shape;
        }
        Ok(())
    }

    fn copies_again(&self) -> bool {
        is_updating(&self.cx) && self.cdc.takes_snapshot
    }

    /// Has a table copied again, or else tells what is missing.
    pub fn make_up_for(&mut self, followed: &Followed, gap: &Gap, progress: &mut Progress) -> Result<()> {
        let (why, name) = (gap.why(), &followed.table().name);
        match gap {
            _ if self.copies_again() => {
                if progress.table(&followed.key).is_none_or(|position| position.copy != Some(Bookmark::default())) {
                    tracing::info!("{}: copying `{name}` again: {why}", self.cx.operator);
                }
                copy_again(followed, progress);
            }
            Gap::NewValues(_) => {}
            Gap::OtherTables(_) if self.cdc.wanted.is_one_table() => {
                return Err(start_anew(&self.cx, &format!("{why}, and the log does not name those rows")));
            }
            _ => self.gaps.push((followed.index, format!("{why}, and the log does not name the rows"))),
        }
        Ok(())
    }
}

pub(super) fn copy_again(followed: &Followed, progress: &mut Progress) {
    let position = progress.table_mut(&followed.key);
    (position.copy, position.boundaries) = (Some(Bookmark::default()), Vec::new());
}

fn incomplete(gap: &str) -> Error {
    Error::fatal(format_args!("{gap}, so changes would be missed: alter it, or name another in `publication`"))
}
