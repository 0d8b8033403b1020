//! Which dead letters a command is for.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};

use chrono::{DateTime, Utc};
use chrono::{NaiveDate, NaiveTime, TimeDelta};
use clap::Args;
use tailrace_core::options::Period;
use tailrace_core::{Error, PlanError};
use tailrace_engine::LetterFilter;

use super::console::{Console, printed};
use super::failure::Failure;
use super::pipeline::{Pipeline, PipelineArguments};
use crate::store::visit_dead_letters;

#[derive(Args)]
pub(super) struct Selection {
    #[command(flatten)]
    pub pipeline: PipelineArguments,
    #[command(flatten)]
    pub filter: Filter,
}

impl Selection {
    /// Reads the pipeline, and refuses an operator that neither it nor any of its dead letters has.
    pub async fn read(&self, console: &Console) -> Result<Pipeline, Failure> {
        let pipeline = self.pipeline.read(console)?;
        let mut known = BTreeSet::from_iter(pipeline.settings.operators().map(str::to_owned));
        let unknown = |known: &BTreeSet<_>| self.filter.operator.iter().find(|name| !known.contains(*name));
        if unknown(&known).is_some() {
            let read = visit_dead_letters(&pipeline.state, |letter| {
                known.insert(letter.operator);
                Ok(())
            });
            read.await.map_err(Failure::running)?;
        }
        let Some(name) = unknown(&known) else { return Ok(pipeline) };
        let error = PlanError::new(format_args!("there is no operator `{name}`")).suggest(name, &known);
        Err(Failure::mistake(error.at("--operator")))
    }

    pub async fn list(self, console: &Console) -> Result<(), Failure> {
        let pipeline = self.read(console).await?;
        let mut out = BufWriter::new(io::stdout());
        let (mut written, filter) = (Ok(()), self.filter.to_engine());
        let read = visit_dead_letters(&pipeline.state, |letter| {
            if filter.takes(&letter) {
                written = writeln!(out, "{}", letter.to_json());
            }
            written.as_ref().copied().map_err(Error::fatal)
        })
        .await;
        if written.is_ok() {
            read.map_err(Failure::running)?;
        }
        printed(written.and_then(|()| out.flush()))
    }
}

/// A dead letter must meet all that is given.
#[derive(Args, Clone)]
pub(super) struct Filter {
    /// Take only the dead letters that failed in this operator. You can repeat the flag.
    #[arg(long, value_name = "NAME")]
    pub operator: Vec<String>,
    /// Take only the dead letters that failed since this time, such as 2h, 2024-03-04 or 2024-03-04T09:30:00Z.
    #[arg(long, value_name = "TIME", value_parser = instant)]
    pub since: Option<DateTime<Utc>>,
    /// Take only the dead letters whose error contains this text, in upper or lower case.
    #[arg(long, value_name = "TEXT")]
    pub error: Option<String>,
    /// Take only the dead letter with this id. You can repeat the flag.
    #[arg(long)]
    pub id: Vec<String>,
}

impl Filter {
    pub fn to_engine(&self) -> LetterFilter {
        let Self { operator, since, error, id } = self.clone();
        LetterFilter { operators: operator, since, error, ids: id }
    }
}

pub(super) fn instant(text: &str) -> Result<DateTime<Utc>, &'static str> {
    let day = || Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN).and_utc());
    let ago = || Utc::now().checked_sub_signed(TimeDelta::from_std(text.parse::<Period>().ok()?.0).ok()?);
    let in_utc = || format!("{text}Z").parse().ok();
    let instant = text.parse().ok().or_else(in_utc).or_else(day).or_else(ago);
    instant.ok_or("write how long ago, such as `2h`, or a time in UTC, such as `2024-03-04` or `2024-03-04T09:30:00Z`")
}
