//! `tailrace sql`: one query, made into a pipeline with a source for each file that it names and no state.

mod advice;
mod describe;
mod given;
mod inputs;
mod lakes;
mod results;
mod table;
mod whole_file;

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::Arc;

use clap::Args;
use serde_json::{Value, json};
use tailrace_core::{PlanError, Registry};
use tailrace_engine::{Graph, Node, RunOptions};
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
const COLUMNS: &str = "columns";
const RESULTS: &str = "results";
const NO_FORMAT: &str = "`format` is missing";

#[derive(Args)]
pub(super) struct Sql {
    /// Run this `select` or `describe`. It reads files and Iceberg tables by their paths in single quotes, or `stdin`.
    query: String,
    /// Read the main input in this format, given as a name or as a map such as '{type: csv, decimal: ","}'. By default
    /// a file's extension tells its format, and standard input is JSON.
    #[arg(long, value_name = "FORMAT")]
    format: Option<String>,
    /// Give the main input these columns, such as '{id: bigint, name: text}'. By default they are inferred.
    #[arg(long, value_name = "COLUMNS")]
    schema: Option<String>,
    /// Wait this long for rows that are out of order, so that windows can fire before the input ends.
    #[arg(long, value_name = "TIME")]
    max_delay: Option<String>,
    /// Accept records of up to this size, such as 64MiB.
    #[arg(long, value_name = "SIZE")]
    max_record_size: Option<String>,
    /// Write the results as a `table` or in this format. The default is a table on a terminal, and otherwise JSON.
    #[arg(long, value_name = "FORMAT")]
    output: Option<String>,
    /// Let the query read a file by a name, as in `--table orders=data/orders.csv`.
    #[arg(long = "table", value_name = "NAME=PATH", value_parser = name_and_path)]
    tables: Vec<(String, String)>,
    /// Add functions as a pipeline file lists them, such as '{slug: {type: python, path: udfs.py}}'.
    #[arg(long, value_name = "FUNCTIONS")]
    functions: Option<String>,
}

impl Sql {
    pub async fn execute(mut self, registry: &Registry, console: &Console) -> Result<(), Failure> {
        let _ = console.wording.set(advice::for_flags);
        let describes = describe::subject(&self.query).map(|subject| self.query = subject).is_some();
        let outline = outline(&self.query, &self.tables).map_err(|error| self.mistake(error.at(QUERY)))?;
        if outline.readings.is_empty() {
            let error = PlanError::new("the query reads no file and no `stdin`");
            return Err(Failure::mistake(error.hint("put a path in single quotes: select * from 'orders.csv'")));
        }
        let limit = outline.limit.as_ref().filter(|_| !describes).map(|(rows, _)| *rows);
        let done = CancellationToken::new();
        let output = Output { style: self.style(), limit, done: done.clone(), console: console.clone() };
        let registry = registry.clone().with_closure(results::TYPE, move |options, cx| output.plan(&options, cx));
        let registry = given::with_empty(registry);
        let format = flag("--output", self.output.as_ref().filter(|_| self.style() == Style::Records))?;
        let sink = |format: Option<Value>| json!({RESULTS: {"type": results::TYPE, "input": QUERY, "format": format}});
        let sinks = sink(format.clone().filter(|_| !describes));
        let folder = std::env::current_dir().map_err(|error| Failure::running(format_args!("no folder: {error}")))?;

        let plan = async |joined| self.plan(&outline, joined, &sinks, &registry, &folder).await;
        let mut graph = plan(JoinedFiles::Tables).await;
        // A table must fit in memory, but keeps a result append-only and the rows of a window in event time.
        let may_stream =
            outline.readings.iter().any(|it| it.is_joined) && outline.readings.iter().all(|it| it.time.is_none());
        let is_append_only =
            |graph: &Option<Graph>| graph.iter().flat_map(|it| &it.nodes).all(|node| !node.mode().is_updating());
        if may_stream && !graph.as_ref().is_ok_and(is_append_only) {
            graph = plan(JoinedFiles::Sources).await.or(graph);
        }
        let graph = match graph? {
            graph if describes => self.description(graph, sink(format), registry, &folder)?,
            Some(graph) => graph,
            None => return Ok(()),
        };

        let stop = stop_on_signal(console.clone()).map_err(Failure::running)?;
        let stopping = stop.clone();
        tokio::spawn(async move {
            done.cancelled().await;
            stopping.cancel();
        });
        let shown = without_adapters(&graph);
        // Through the console, a dead letter appears above a table that is redrawn.
        let mut stderr = console.clone();
        stderr.wording = Arc::default();
        let print = Arc::new(move |line: &[u8]| {
            let reworded = advice::in_dead_letter(line);
            let _ = stderr.clone().write_all(reworded.as_ref().map_or(line, String::as_bytes));
        });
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

    /// The pipeline that prints the columns of a query's results.
    fn description(
        &self,
        of: Option<Graph>,
        sinks: Value,
        registry: Registry,
        folder: &Path,
    ) -> Result<Graph, Failure> {
        let sink = of.iter().flat_map(|graph| &graph.nodes).find_map(Node::sink);
        let columns = sink.map(|sink| sink.tables()[0].columns.fields().clone()).unwrap_or_default();
        let rows = describe::rows(&columns).map_err(Failure::running)?;
        let registry = registry.with_closure(COLUMNS, move |_: given::NoOptions, _| Ok(given::source(rows.clone())));
        let settings = Settings::read(&json!({"sources": {QUERY: {"type": COLUMNS}}, "sinks": sinks}));
        let planned = settings.and_then(|it| Draft::new(&registry, &it, QUERY, folder)?.plan(&Found::new()));
        planned.map(|planned| planned.graph).map_err(|error| self.mistake(error))
    }

    /// `None` if the input is empty, and the query cannot be planned without its columns.
    async fn plan(
        &self,
        outline: &Outline,
        joined: JoinedFiles,
        sinks: &Value,
        registry: &Registry,
        folder: &Path,
    ) -> Result<Option<Graph>, Failure> {
        let (format, schema) = (flag("--format", self.format.as_ref())?, flag("--schema", self.schema.as_ref())?);
        let (lakes, max_delay) = (lakes::find(outline, &format, registry, folder).await, self.max_delay.as_deref());
        let format = format.filter(|format| format != lakes::ICEBERG || lakes.is_empty());
        let max_record_size = self.max_record_size.as_deref();
        let inputs =
            Inputs { outline, joined, lakes: &lakes, format: &format, schema: &schema, max_delay, max_record_size };
        let ((mut pipeline, query), mut found) = (inputs.rewrite(&self.query), Found::new());
        pipeline["functions"] = flag("--functions", self.functions.as_ref())?.unwrap_or_else(|| json!({}));
        pipeline["processors"] = json!({QUERY: {"type": "sql", "query": query}});
        pipeline["sinks"] = sinks.clone();
        loop {
            let settings = Settings::read(&pipeline).map_err(|error| self.mistake(error))?;
            let planned = match Draft::new(registry, &settings, QUERY, folder) {
                Ok(draft) => match discover(&draft, &mut found).await? {
                    Some(empty) => {
                        given::make_empty(&mut pipeline, &empty);
                        continue;
                    }
                    None => draft.plan(&found),
                },
                Err(error) => Err(error),
            };
            let error = match planned {
                Ok(planned) => return Ok(Some(planned.graph)),
                Err(error) if given::add_missing_column(&mut pipeline, &error) => continue,
                Err(error) if given::needs_columns(&pipeline, &error) => {
                    if error.message.contains("null") {
                        tracing::warn!("the input is empty, so the query was not run. To run it, give `--schema`");
                    }
                    return Ok(None);
                }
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

    /// Shows a mistake in the pipeline at the part of the command line that it came from.
    fn mistake(&self, mut error: PlanError) -> Failure {
        let path = std::mem::take(&mut error.path);
        let has = |key: &str| path.iter().skip(2).any(|step| step == key);
        Failure::mistake(match path.first().map(String::as_str) {
            Some(QUERY | "processors") => return Failure::Mistake(show_in(QUERY, &self.query, error)),
            Some("functions") => path[1..].iter().rev().fold(error, PlanError::at).at("--functions"),
            Some("sinks") => error.at("--output"),
            _ if has("format") => error.at("--format"),
            _ if has("schema") => error.at("--schema"),
            _ if has("max_record_size") => error.at("--max-record-size"),
            _ if has("max_delay") => error.at("--max-delay"),
            _ if error.message.starts_with(NO_FORMAT) => error.hint("add one, such as `--format csv`"),
            _ => error,
        })
    }
}

/// Adds the columns of each input that is not yet `found`, or stops at an input that is empty and names it.
async fn discover(draft: &Draft<'_>, found: &mut Found) -> Result<Option<String>, Failure> {
    for (name, plan) in draft.undeclared() {
        let Some(discover) = plan.discover.as_ref().filter(|_| !found.contains_key(name)) else { continue };
        match discover().await {
            Err(error) if given::is_about_emptiness(&error) => return Ok(Some(name.to_owned())),
            columns => found.insert(name.to_owned(), columns.map_err(Failure::running)?),
        };
    }
    Ok(None)
}

fn name_and_path(text: &str) -> Result<(String, String), &'static str> {
    let (name, path) = text.split_once('=').ok_or("write a name, `=` and a path")?;
    let is_word = !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    is_word.then(|| (name.to_owned(), path.to_owned())).ok_or("a name has only letters, digits and `_`")
}

fn flag(name: &str, text: Option<&String>) -> Result<Option<Value>, Failure> {
    text.map(|text| parse_value(name, text)).transpose().map_err(Failure::Mistake)
}
