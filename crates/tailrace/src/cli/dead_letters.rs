//! `tailrace dead-letters`: the records that failed, as state keeps them.

use std::io::{self, BufWriter, Write};

use clap::Subcommand;
use tailrace_core::Error;
use tailrace_engine::read_dead_letters;

use super::Failure;
use super::console::{Console, printed};
use super::pipeline::PipelineArguments;
use crate::store::{self, Access};

#[derive(Subcommand)]
pub(super) enum DeadLetters {
    /// Print the dead letters as JSON lines, also beside a running pipeline
    List(PipelineArguments),
}

impl DeadLetters {
    pub async fn execute(self, console: &Console) -> Result<(), Failure> {
        let Self::List(arguments) = self;
        let pipeline = arguments.read(console)?;
        let store = store::open(&pipeline.state, Access::Read).map_err(Failure::running)?;
        let mut out = BufWriter::new(io::stdout());
        let mut written = Ok(());
        let read = read_dead_letters(&*store, |letter| {
            written = writeln!(out, "{}", letter.to_json());
            written.as_ref().copied().map_err(Error::fatal)
        })
        .await;
        if written.is_ok() {
            read.map_err(Failure::running)?;
        }
        printed(written.and_then(|()| out.flush()))
    }
}
