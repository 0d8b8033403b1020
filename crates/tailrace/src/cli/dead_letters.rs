//! `tailrace dead-letters`: the records that failed, as state keeps them.

use clap::Subcommand;
use tailrace_core::Registry;
use tailrace_engine::Fate;

use super::console::Console;
use super::failure::Failure;
use super::replay;
use super::selection::Selection;

#[derive(Subcommand)]
pub(super) enum DeadLetters {
    /// Print the dead letters as JSON lines
    List(Selection),
    /// Feed dead letters to the operators where they failed, whether or not the pipeline is running
    Replay {
        #[command(flatten)]
        selection: Selection,
        /// Also deliver dead letters that may overwrite a newer row, or that may have been read again
        #[arg(long)]
        force: bool,
    },
    /// Delete dead letters for good, whether or not the pipeline is running
    Discard {
        #[command(flatten)]
        selection: Selection,
        /// Delete all the dead letters
        #[arg(long, required_unless_present = "Filter", conflicts_with = "Filter")]
        all: bool,
    },
}

impl DeadLetters {
    pub async fn execute(self, registry: &Registry, console: &Console) -> Result<(), Failure> {
        match self {
            Self::List(selection) => selection.list(console).await,
            Self::Replay { selection, force } => replay::execute(selection, Fate::Feed, force, registry, console).await,
            Self::Discard { selection, .. } => {
                replay::execute(selection, Fate::Discard, false, registry, console).await
            }
        }
    }
}
