//! The command line: a file for each command, and here what turns their ends into an exit status.

mod check;
pub(crate) mod console;
mod dead_letters;
mod describe;
mod described;
mod explain;
mod failure;
mod mermaid;
mod modes;
mod pipeline;
mod probes;
mod progress;
mod reference;
mod replay;
mod report;
mod retire;
mod run;
mod schema;
mod selection;
#[cfg(feature = "sql")]
mod sql;
mod start;
mod summary;
mod test;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use failure::Failure;

pub(crate) use crate::signal::stop_on_signal;
pub(crate) use console::Console;
use console::{LogFormat, printed};

/// Tailrace is a stream processor that accounts for every record.
#[derive(Parser)]
#[command(name = "tailrace", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Write the log on standard error as plain text or as JSON lines.
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text", display_order = 100)]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Run a pipeline until its input ends or you stop it. It resumes from its stored state.
    Run(run::Run),
    /// Find out whether a pipeline would start, and print each sink's columns and guarantee.
    Check(check::Check),
    /// Run the tests of a pipeline file in memory.
    Test(test::Test),
    /// Print the plan of a pipeline.
    Explain(explain::Explain),
    /// Run one SQL query over files or standard input.
    #[cfg(feature = "sql")]
    Sql(sql::Sql),
    /// List, replay or discard the records that failed.
    #[command(subcommand)]
    DeadLetters(dead_letters::DeadLetters),
    /// Drop the replication slots and publications of a pipeline that will not run again.
    Retire(retire::Retire),
    /// List the operators and formats that a pipeline can use.
    List,
    /// Print the options of one operator, or the meaning of a SQL function.
    Describe(describe::Describe),
    /// Print the JSON Schema of pipeline files, which an editor can check them with.
    Schema,
    /// Print the options of every operator and format as Markdown.
    Reference,
    /// Print a script that makes a shell complete these commands.
    Completions {
        /// Write the script for this shell.
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the process was given, with the operators of `registry`.
pub fn main(registry: crate::Registry) -> ExitCode {
    let matches = with_periods(Arguments::command()).get_matches();
    let Arguments { command, log_format } = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let console = Console::open_as(log_format);
    #[cfg(target_env = "gnu")]
    keep_freed_memory();
    let (status, message) = match execute(command, &registry, &console) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Running(message)) => (1, message),
        Err(Failure::Mistake(message)) => (2, message),
    };
    console.say(message);
    ExitCode::from(status)
}

/// Clap drops the last period of each help text, which leaves one of two sentences unfinished.
fn with_periods(mut command: clap::Command) -> clap::Command {
    if let Some(about) = command.get_about().map(|about| format!("{about}.")) {
        command = command.about(about);
    }
    let command = command.mut_args(|argument| match argument.get_help().map(|help| format!("{help}.")) {
        Some(help) => argument.help(help),
        None => argument,
    });
    command.mut_subcommands(with_periods)
}

/// Left to itself, glibc gives a finished chunk's buffer back to the kernel, and the next one faults in page by page.
/// Each arena keeps its own freed memory, so there are few of them.
#[cfg(target_env = "gnu")]
fn keep_freed_memory() {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // SAFETY: these take only numbers, and the allocator locks itself while it changes them.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
        libc::mallopt(libc::M_ARENA_MAX, 2 * cores as libc::c_int);
    }
}

fn execute(command: Command, operators: &crate::Registry, console: &Console) -> Result<(), Failure> {
    let registry = &operators.clone().into();
    // These threads only wait on I/O. The engine gives each worker a thread of its own.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let runtime = runtime.map_err(|error| Failure::running(format_args!("cannot start threads: {error}")))?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Run(run) => run.execute(registry, console).await,
            Command::Check(check) => check.execute(registry, console).await,
            Command::Test(test) => test.execute(operators, console).await,
            Command::Explain(explain) => explain.execute(registry, console).await,
            #[cfg(feature = "sql")]
            Command::Sql(sql) => sql.execute(registry, console).await,
            Command::DeadLetters(dead_letters) => dead_letters.execute(registry, console).await,
            Command::Retire(retire) => retire.execute(registry, console).await,
            Command::List => describe::list(registry),
            Command::Describe(describe) => describe.execute(registry),
            Command::Schema => schema::print(registry),
            Command::Reference => reference::print(registry),
            Command::Completions { shell } => print_completions(shell),
        }
    });
    // Dropping the runtime would wait for a read of standard input that may never return.
    runtime.shutdown_background();
    outcome
}

fn print_completions(shell: clap_complete::Shell) -> Result<(), Failure> {
    // The library panics on a failed write, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "tailrace", &mut script);
    printed(io::stdout().write_all(&script))
}
