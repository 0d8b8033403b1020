//! Rows to standard output, as soon as they come.

use std::io::{self, Write};

use async_trait::async_trait;
use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::format::{FormatOption, Writer};
use tailrace_core::framing::Framing;
use tailrace_core::{Batch, Context, Delivery, Error, Operator, PlanError, Planning, Result, Sink, SinkPlan};

/// Writes rows to standard output at once, in order.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Stdout {
    /// A format's name, or a map of its `type` and options. The default is `json`.
    format: Option<FormatOption>,
    /// What separates records.
    framing: Framing,
}

impl Operator for Stdout {
    const TYPE: &'static str = "stdout";
    type Plan = SinkPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        let input = cx.changelog()?;
        let writer = Writer::new(cx.format(self.format.as_ref(), Some("json"))?, &input.schema, Some(self.framing))?;
        let header = writer.header().clone();
        Ok(SinkPlan::new(move || Printer { header: header.clone() })
            .encoded(writer)
            .guarantee(Delivery::AtLeastOnce, "what was printed cannot be taken back")
            .single()
            .overlaps()
            .ephemeral())
    }
}

struct Printer {
    header: Bytes,
}

#[async_trait]
impl Sink for Printer {
    async fn open(&mut self, _cx: &Context) -> Result<()> {
        print(self.header.clone()).await
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        print(batch.encoded().bytes().clone()).await
    }
}

async fn print(bytes: Bytes) -> Result<()> {
    let written = tokio::task::spawn_blocking(move || {
        // One lock for the batch keeps its records whole beside those of another `stdout` sink.
        let mut out = io::stdout().lock();
        out.write_all(&bytes).and_then(|()| out.flush())
    });
    written.await.map_err(Error::fatal)?.map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Error::fatal("standard output was closed by the program that read it"),
        _ => Error::fatal(format_args!("cannot write to standard output: {error}")),
    })
}
