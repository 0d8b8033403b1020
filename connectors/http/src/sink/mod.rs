//! The `http` sink.

pub(crate) mod options;
mod poster;
mod service;
mod verdict;

use std::sync::Arc;

use tailrace_core::format::Writer;
use tailrace_core::framing::{Charset, Framing};
use tailrace_core::{Delivery, Operator, PlanError, Planning, SinkPlan};

use crate::options::check_timeout;
use crate::options::size_bytes;
use options::HttpSink;
use poster::{Limits, Poster};
use service::Service;

impl Operator for HttpSink {
    const TYPE: &'static str = "http";
    type Plan = SinkPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        check_timeout(self.timeout)?;
        let limits = Limits {
            records: self.batch as usize,
            body_bytes: size_bytes("max_body_size", self.max_body_size)?,
            requests: self.concurrency.into(),
        };
        let (input, format) = (cx.input()?.schema, cx.format(self.format.as_ref(), Some("json"))?);
        let is_bare = self.batch == 1 && format.charset() == Charset::Binary;
        let framing = self.framing.or((!is_bare).then_some(Framing::Lines));
        let content_type = match (framing, format.extension()) {
            (Some(Framing::Lines), "jsonl") if self.batch == 1 => "application/json",
            (Some(Framing::Lines), "jsonl") => "application/x-ndjson",
            (Some(Framing::Lines), "csv") => "text/csv; charset=utf-8",
            (Some(Framing::Lines), "txt" | "tsv") => "text/plain; charset=utf-8",
            (None, "pb") => "application/x-protobuf",
            _ => "application/octet-stream",
        };
        let writer = Writer::new(format, &input, framing)?;
        let service = Arc::new(Service::plan(&self, cx, content_type, writer.header().clone())?);
        let probed = service.clone();
        Ok(SinkPlan::new(move || Poster::new(service.clone(), limits))
            .encoded(writer)
            .guarantee(Delivery::AtLeastOnce, "a request is sent again until it is answered, and after a kill")
            .single()
            .overlaps()
            .probe(move || probed.clone().probe()))
    }
}
