//! The command line: a file for each command, and here what turns their ends into an exit status.

mod check;
mod console;
mod dead_letters;
mod describe;
mod pipeline;
mod progress;
mod run;
mod schema;
mod summary;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tailrace_core::Registry;

pub(crate) use console::Console;
pub(crate) use run::stop_on_signal;

/// A stream processor that accounts for every record.
#[derive(Parser)]
#[command(name = "tailrace", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a pipeline until its input ends or a signal comes, resuming from its state
    Run(run::Run),
    /// Validate a pipeline, and print each sink's columns and guarantee
    Check(check::Check),
    /// Work with the records that failed
    #[command(subcommand)]
    DeadLetters(dead_letters::DeadLetters),
    /// List the operators and formats that a pipeline can name
    List,
    /// Print one operator's options, with their types, defaults and ranges
    Describe(describe::Describe),
    /// Print the JSON Schema of a pipeline file, for an editor
    Schema,
}

/// How a command failed, with all that is to be shown.
enum Failure {
    /// The pipeline or the command line is wrong: exit 2.
    Mistake(String),
    /// Something failed while running: exit 1.
    Running(String),
}

impl Failure {
    fn mistake(message: impl std::fmt::Display) -> Self {
        Self::Mistake(format!("error: {message}"))
    }

    fn running(message: impl std::fmt::Display) -> Self {
        Self::Running(format!("error: {message}"))
    }
}

/// Runs the command that the process was given, with the operators of `registry`.
pub fn main(registry: crate::Registry) -> ExitCode {
    let command = Arguments::parse().command;
    let console = Console::open();
    let (status, message) = match execute(command, &registry.into(), &console) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Running(message)) => (1, message),
        Err(Failure::Mistake(message)) => (2, message),
    };
    console.say(message);
    ExitCode::from(status)
}

fn execute(command: Command, registry: &Registry, console: &Console) -> Result<(), Failure> {
    // These threads only wait on I/O. The engine gives each worker a thread of its own.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let runtime = runtime.map_err(|error| Failure::running(format_args!("cannot start threads: {error}")))?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Run(run) => run.execute(registry, console).await,
            Command::Check(check) => check.execute(registry, console).await,
            Command::DeadLetters(dead_letters) => dead_letters.execute(console).await,
            Command::List => describe::list(registry),
            Command::Describe(describe) => describe.execute(registry),
            Command::Schema => schema::print(registry),
        }
    });
    // Dropping the runtime would wait for a read of standard input that may never return.
    runtime.shutdown_background();
    outcome
}
