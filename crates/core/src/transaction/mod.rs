//! Sinks whose service has transactions, but cannot hold a prepared one across a crash.
//!
//! Each epoch that has rows is one transaction, which also stores the epoch's number. In a pipeline's first such sink,
//! that transaction decides the epoch. Any further one has its rows kept in the snapshot, and commits after the
//! decision. Either way the sink only has to say which epoch it committed last. The state keeps that number too, so
//! a service that has lost commits is noticed.

mod epochs;
mod kept;
mod replay_buffer;
pub(crate) mod sink;
mod stored_rows;

use std::sync::Arc;

use crate::Delivery;
use crate::format::Writer;
use crate::opaque::Opaque;
use crate::sink::PlannedSink;
use crate::sink::SinkPlan;
use sink::TransactionalSink;

pub use epochs::Intent;
pub(crate) use replay_buffer::ReplayBuffer;

impl SinkPlan {
    /// A [single](Self::single) sink that gives exactly once by its service's transactions. With a `writer`, it gets
    /// its rows [encoded](Self::encoded).
    pub fn transactional<S: TransactionalSink + 'static>(
        writer: Option<Writer>,
        make: impl Fn() -> S + Send + Sync + 'static,
    ) -> Self {
        let make = Arc::new(move || Box::new(make()) as Box<dyn TransactionalSink>);
        let (inner, encoding) = (make.clone(), writer.clone());
        let kept = Self::new(move || ReplayBuffer::new(inner(), encoding.clone())).single();
        let kept = kept.guarantee(Delivery::ExactlyOnce, "it writes each epoch in one transaction");
        PlannedSink { transactional: Some(make), writer, ..kept.into_inner() }.into()
    }
}
