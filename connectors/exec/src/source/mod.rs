//! The `exec` source: its options.

mod lines;
mod restarts;
mod spout;
mod tuples;

use arrow::datatypes::DataType;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailrace_core::framing::{Framing, ReadOptions};
use tailrace_core::{Delivery, Operator, PlanError, Planning, SourcePlan};

use super::multilang::Conf;
use super::program::Program;
use lines::Lines;
use spout::Spout;

const DEFAULT_MAX_PENDING: usize = 1000;

/// Reads what a program prints. Exit 0 ends the input, and any other exit restarts it. The default format is `json`.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct ExecSource {
    /// The program and its arguments. It runs with no shell, in the pipeline file's folder.
    command: Vec<String>,
    /// How the program is spoken to.
    #[serde(default)]
    protocol: Protocol,
    /// How many of a spout's tuples may await their ack. The default is 1000.
    #[schemars(range(min = 1, max = 1_000_000))]
    max_pending: Option<usize>,
    /// Settings for a spout, which it gets in the handshake.
    #[serde(default)]
    conf: Conf,
    #[serde(flatten)]
    read: ReadOptions,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Protocol {
    /// Its standard output is records in `format`.
    #[default]
    Lines,
    /// Storm's multilang protocol, for a spout.
    Storm,
}

impl Operator for ExecSource {
    const TYPE: &'static str = "exec";
    type Plan = SourcePlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SourcePlan, PlanError> {
        let Self { command, protocol, max_pending, conf, read } = self;
        if matches!(protocol, Protocol::Storm) {
            refuse(&[("multiline", read.multiline.is_some())], "a spout", "remove it: each tuple is one record")?;
        }
        let (program, reader) = (Program::plan(command, cx)?, read.plan(cx, Some("json"))?);
        Ok(match protocol {
            Protocol::Lines => {
                let unfit = [("max_pending", max_pending.is_some()), ("conf", !conf.is_empty())];
                refuse(&unfit, "the `lines` protocol", "remove it, or set `protocol: storm`")?;
                let probed = program.clone();
                SourcePlan::bytes(program.name.clone(), reader, move || Lines::new(program.clone()))
                    .guarantee(Delivery::AtMostOnce, "what a command printed cannot be read again")
                    .probe(move || std::future::ready(probed.check()))
                    .ends(true)
            }
            Protocol::Storm => {
                let is_json = reader.format().extension() == cx.format(None, Some("json"))?.extension();
                let unfit = [("format", !is_json), ("framing", read.framing != Framing::Lines)];
                refuse(&unfit, "a spout", "remove it: tuples are multilang messages, in JSON")?;
                SourcePlan::new(move || Spout::new(program.clone(), conf.clone(), read.max_record_size))
                    .frames(reader)
                    .metadata("stream", DataType::Utf8)
                    .guarantee(Delivery::AtLeastOnce, "a spout must send again each tuple that got no ack")
                    .acknowledged(max_pending.unwrap_or(DEFAULT_MAX_PENDING))
                    .resends()
            }
        })
    }
}

/// Refuses the first of these options that is set.
fn refuse(options: &[(&str, bool)], who: &str, hint: &str) -> Result<(), PlanError> {
    match options.iter().find(|(_, set)| *set) {
        Some((option, _)) => {
            Err(PlanError::new(format_args!("`{option}` does not suit {who}")).hint(hint).at_key(option))
        }
        None => Ok(()),
    }
}
