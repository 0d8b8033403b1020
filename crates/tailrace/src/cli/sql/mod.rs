//! `tailrace sql`: one query, made into a pipeline with a source for each file that it names and no state.

mod inputs;
mod lakes;
mod results;
mod table;

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::Arc;

use clap::Args;
use serde_json::{Value, json};
use tailrace_core::{PlanError, Registry};
use tailrace_engine::{Graph, RunOptions};
use tailrace_sql::{Outline, outline};
use tokio_util::sync::CancellationToken;

use super::console::Console;
use super::failure::Failure;
use super::stop_on_signal;
use crate::file::{parse_value, show_in};
use crate::plan::{Draft, Found, Settings, without_adapters};
use inputs::{Inputs, JoinedFiles};
use results::{Output, Style};

const QUERY: &str = "query";
const RESULTS: &str = "results";
const NO_FORMAT: &str = "`format` is missing";

#[derive(Args)]
pub(super) struct Sql {
    /// One `select`, from files or Iceberg tables in single quotes, or from stdin
    query: String,
    /// How the main input is read: a name, or a map such as '{type: csv, decimal: ","}' [default: by extension, or json]
    #[arg(long, value_name = "FORMAT")]
    format: Option<String>,
    /// The main input's columns, such as '{id: bigint, name: text}' [default: inferred]
    #[arg(long, value_name = "COLUMNS")]
    schema: Option<String>,
    /// How far out of order rows may come, so that windows fire before the input ends
    #[arg(long, value_name = "TIME")]
    max_delay: Option<String>,
    /// How the results are written: table, or a format as above [default: table on a terminal, or json]
    #[arg(long, value_name = "FORMAT")]
    output: Option<String>,
}

impl Sql {
    pub async fn execute(self, registry: &Registry, console: &Console) -> Result<(), Failure> {
        let outline = outline(&self.query).map_err(|error| self.mistake(error.at(QUERY)))?;
        if outline.readings.is_empty() {
            let error = PlanError::new("the query reads no file and no `stdin`");
            return Err(Failure::mistake(error.hint("put a path in single quotes: select * from 'orders.csv'")));
        }
        let (limit, done) = (outline.limit.as_ref().map(|(rows, _)| *rows), CancellationToken::new());
        let output = Output { style: self.style(), limit, done: done.clone(), console: console.clone() };
        let registry = registry.clone().with_closure(results::TYPE, move |options, cx| output.plan(&options, cx));
        let folder = std::env::current_dir().map_err(|error| Failure::running(format_args!("no folder: {error}")))?;

        let plan = async |joined| self.plan(&outline, joined, &registry, &folder).await;
        let mut graph = plan(JoinedFiles::Tables).await;
        // A table must fit in memory, but keeps a result append-only and the rows of a window in event time.
        let may_stream =
            outline.readings.iter().any(|it| it.is_joined) && outline.readings.iter().all(|it| it.time.is_none());
        let is_append_only = |graph: &Graph| graph.nodes.iter().all(|node| !node.mode().is_updating());
        if may_stream && !graph.as_ref().is_ok_and(is_append_only) {
            graph = plan(JoinedFiles::Sources).await.or(graph);
        }
        let graph = graph?;

        let stop = stop_on_signal(console.clone()).map_err(Failure::running)?;
        let stopping = stop.clone();
        tokio::spawn(async move {
            done.cancelled().await;
            stopping.cancel();
        });
        let shown = without_adapters(&graph);
        // Through the console, a dead letter appears above a table that is redrawn.
        let stderr = console.clone();
        let print = Arc::new(move |line: &[u8]| drop(stderr.clone().write_all(line)));
        let outcome = tailrace_engine::run(graph, RunOptions { stop, print, ..RunOptions::default() }).await;
        console.bar.finish_and_clear();
        outcome.map_err(Failure::running)?;
        match shown.nodes.iter().map(|node| node.metrics.dead_lettered.get()).sum() {
            0 => {}
            1 => console.warn("1 record failed, and is shown above with its reason"),
            count => console.warn(format_args!("{count} records failed, and are shown above with their reasons")),
        }
        Ok(())
    }

    fn style(&self) -> Style {
        match (self.output.as_deref(), io::stdout().is_terminal()) {
            (None | Some("table"), true) => Style::LiveTable,
            (Some("table"), false) => Style::Table,
            _ => Style::Records,
        }
    }

    async fn plan(
        &self,
        outline: &Outline,
        joined: JoinedFiles,
        registry: &Registry,
        folder: &Path,
    ) -> Result<Graph, Failure> {
        let (format, schema) = (flag("--format", self.format.as_ref())?, flag("--schema", self.schema.as_ref())?);
        let (lakes, max_delay) = (lakes::find(outline, &format, registry, folder).await, self.max_delay.as_deref());
        let format = format.filter(|format| format != lakes::ICEBERG || lakes.is_empty());
        let inputs = Inputs { outline, joined, lakes: &lakes, format: &format, schema: &schema, max_delay };
        let (mut pipeline, query) = inputs.rewrite(&self.query);
        let output = flag("--output", self.output.as_ref().filter(|_| self.style() == Style::Records))?;
        pipeline["processors"] = json!({QUERY: {"type": "sql", "query": query}});
        pipeline["sinks"] = json!({RESULTS: {"type": results::TYPE, "input": QUERY, "format": output}});
        loop {
            let settings = Settings::read(&pipeline).map_err(|error| self.mistake(error))?;
            let error = match Draft::new(registry, &settings, QUERY, folder) {
                Ok(draft) => return self.discover(&draft).await,
                Err(error) => error,
            };
            // `--format` is also for any other file whose name shows none.
            match (&error.path[..], &format) {
                ([section, name, ..], Some(format))
                    if error.message.starts_with(NO_FORMAT) && pipeline[section][name]["format"].is_null() =>
                {
                    pipeline[section][name]["format"] = format.clone();
                }
                _ => return Err(self.mistake(error)),
            }
        }
    }

    async fn discover(&self, draft: &Draft<'_>) -> Result<Graph, Failure> {
        let mut found = Found::new();
        for (name, discover) in draft.undeclared().filter_map(|(name, plan)| Some((name, plan.discover.as_ref()?))) {
            found.insert(name.to_owned(), discover().await.map_err(Failure::running)?);
        }
        Ok(draft.plan(&found).map_err(|error| self.mistake(error))?.graph)
    }

    /// Shows a mistake in the pipeline at the part of the command line that it came from.
    fn mistake(&self, mut error: PlanError) -> Failure {
        let path = std::mem::take(&mut error.path);
        let has = |key: &str| path.iter().skip(2).any(|step| step == key);
        Failure::mistake(match path.first().map(String::as_str) {
            Some(QUERY | "processors") => return Failure::Mistake(show_in(QUERY, &self.query, error)),
            Some("sinks") => error.at("--output"),
            _ if has("format") => error.at("--format"),
            _ if has("schema") => error.at("--schema"),
            _ if has("max_delay") => error.at("--max-delay"),
            _ if error.message.starts_with(NO_FORMAT) => error.hint("add one, such as `--format csv`"),
            _ => error,
        })
    }
}

fn flag(name: &str, text: Option<&String>) -> Result<Option<Value>, Failure> {
    text.map(|text| parse_value(name, text)).transpose().map_err(Failure::Mistake)
}
