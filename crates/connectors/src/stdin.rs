//! Records from standard input.
//!
//! A read of standard input cannot be cancelled, so it runs on a thread that nobody waits for. What inference takes
//! from that thread is kept, and given again to the source.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::framing::{ByteSource, Fill, ReadOptions, Reader};
use tailrace_core::host::{Content, Opaque};
use tailrace_core::{Context, Delivery, Error, Operator, PlanError, Planning, Result, SourcePlan};
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc};
use tokio::time::{Instant, timeout_at};

const SPLIT: &str = "stdin";
const BLOCK_BYTES: usize = 1 << 20;
const QUEUED_BLOCKS: usize = 16;
const SAMPLE_BYTES: usize = 4 << 20;
/// How long inference waits for more once it has a record.
const SAMPLE_WAIT: Duration = Duration::from_millis(200);

/// A process has one standard input, however often a pipeline is planned.
static STDIN: LazyLock<Arc<Mutex<Feed>>> = LazyLock::new(|| Feed::shared(io::stdin()));

/// Reads standard input until it is closed. The default format is `json`.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Stdin {
    #[serde(flatten)]
    read: ReadOptions,
}

impl Operator for Stdin {
    const TYPE: &'static str = "stdin";
    type Plan = SourcePlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SourcePlan, PlanError> {
        let reader = self.read.plan(cx, Some("json"))?;
        Ok(SourcePlan::bytes(SPLIT, reader.clone(), || Piped { feed: STDIN.clone(), opened: None })
            .discover(move || discover(STDIN.clone(), reader.clone()))
            .guarantee(Delivery::AtMostOnce, "standard input cannot be read again")
            .claims("standard input")
            .ends(true))
    }
}

/// The blocks of a blocking stream, which is not touched until the first is asked for.
struct Feed {
    unstarted: Option<Box<dyn FnOnce() + Send>>,
    blocks: mpsc::Receiver<io::Result<Bytes>>,
    sampled: VecDeque<Bytes>,
}

impl Feed {
    fn shared(mut input: impl io::Read + Send + 'static) -> Arc<Mutex<Self>> {
        let (sender, blocks) = mpsc::channel(QUEUED_BLOCKS);
        let pump = move || {
            let mut buffer = vec![0; BLOCK_BYTES];
            loop {
                let block = match input.read(&mut buffer) {
                    Ok(0) => return,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read.map(|length| Bytes::copy_from_slice(&buffer[..length])),
                };
                let failed = block.is_err();
                if sender.blocking_send(block).is_err() || failed {
                    return;
                }
            }
        };
        Arc::new(Mutex::new(Self { unstarted: Some(Box::new(pump)), blocks, sampled: VecDeque::new() }))
    }

    async fn receive(&mut self) -> Result<Option<Bytes>> {
        if let Some(pump) = self.unstarted.take() {
            std::thread::Builder::new().name(SPLIT.into()).spawn(pump)?;
        }
        let block = self.blocks.recv().await.transpose();
        block.map_err(|error| Error::fatal(format_args!("cannot read standard input: {error}")))
    }
}

async fn discover(feed: Arc<Mutex<Feed>>, reader: Reader) -> Result<SchemaRef> {
    if let Some(schema) = reader.format().schema() {
        return Ok(schema);
    }
    let mut feed = feed.lock().await;
    let mut framer = reader.framer(SPLIT, None, None)?;
    feed.sampled.iter().for_each(|block| framer.buffer().extend_from_slice(block));
    let (mut samples, mut sample_bytes, mut deadline, mut ended) = (Vec::new(), 0, None, false);
    loop {
        while let Some(chunk) = framer.next_chunk(usize::MAX)? {
            if let Content::Frames(frames) = chunk.into_inner().content {
                sample_bytes += frames.bytes().len();
                samples.push(frames);
                deadline.get_or_insert_with(|| Instant::now() + SAMPLE_WAIT);
            }
        }
        if ended || sample_bytes >= SAMPLE_BYTES {
            break;
        }
        let block = match deadline {
            Some(deadline) => timeout_at(deadline, feed.receive()).await,
            // A first record of several lines ends only when the input has been quiet.
            None if let Some(quiet) = framer.timeout() => match tokio::time::timeout(quiet, feed.receive()).await {
                Err(_) => {
                    framer.flush();
                    continue;
                }
                received => received,
            },
            None => Ok(feed.receive().await),
        };
        let Ok(block) = block else { break };
        match block? {
            Some(block) => {
                framer.buffer().extend_from_slice(&block);
                feed.sampled.push_back(block);
            }
            None => {
                framer.end();
                ended = true;
            }
        }
    }
    if samples.is_empty() {
        return Err(Error::fatal(
            "standard input has no record to tell the columns from: add a `schema` to the source",
        ));
    }
    reader.format().infer(&samples).map_err(|error| error.context(SPLIT))
}

struct Piped {
    feed: Arc<Mutex<Feed>>,
    opened: Option<OwnedMutexGuard<Feed>>,
}

#[async_trait]
impl ByteSource for Piped {
    async fn open(&mut self, _cx: &Context, _offset: u64) -> Result<()> {
        let taken = |_| Error::fatal("another source reads standard input: keep one, and name it as the input of both");
        self.opened = Some(self.feed.clone().try_lock_owned().map_err(taken)?);
        Ok(())
    }

    async fn fill(&mut self, buffer: &mut BytesMut) -> Result<Fill> {
        let Some(feed) = &mut self.opened else { return Ok(Fill::End) };
        let block = match feed.sampled.pop_front() {
            Some(block) => Some(block),
            None => feed.receive().await?,
        };
        let Some(block) = block else { return Ok(Fill::End) };
        buffer.extend_from_slice(&block);
        Ok(Fill::More)
    }

    async fn close(&mut self) {
        self.opened = None;
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use arrow::datatypes::{DataType, Field, Schema};
    use tailrace_core::format::Format;
    use tailrace_core::{Frames, Read, Source};

    use super::*;

    /// Lines, whose one column is named after the first.
    struct Named;

    impl Format for Named {
        fn extension(&self) -> &str {
            "txt"
        }

        fn infer(&self, samples: &[Frames]) -> Result<SchemaRef> {
            let name = String::from_utf8_lossy(samples[0].get(0));
            Ok(Arc::new(Schema::new(vec![Field::new(name, DataType::Utf8, true)])))
        }
    }

    async fn next_line(source: &mut Box<dyn Source>) -> Option<Vec<u8>> {
        match source.read(1).await.unwrap() {
            Read::Chunk(ref chunk) if let Content::Frames(frames) = &chunk.inner().content => {
                Some(frames.get(0).to_vec())
            }
            _ => None,
        }
    }

    #[tokio::test]
    async fn inference_loses_nothing_and_no_line_waits_for_the_next() {
        let (pipe, mut writer) = io::pipe().unwrap();
        let (feed, reader) = (Feed::shared(pipe), Reader::new(Arc::new(Named)));
        writer.write_all(b"one\ntw").unwrap();
        assert_eq!(discover(feed.clone(), reader.clone()).await.unwrap().field(0).name(), "one");

        let mut source =
            (SourcePlan::bytes(SPLIT, reader, move || Piped { feed: feed.clone(), opened: None }).inner().make)();
        source.open(&Context::detached("in")).await.unwrap();
        assert_eq!(next_line(&mut source).await.unwrap(), b"one");
        writer.write_all(b"o\nthree").unwrap();
        assert_eq!(next_line(&mut source).await.unwrap(), b"two");
        drop(writer);
        assert_eq!(next_line(&mut source).await.unwrap(), b"three");
        assert_eq!(next_line(&mut source).await, None);
    }

    #[tokio::test]
    async fn a_second_source_on_standard_input_is_refused() {
        let feed = Feed::shared(io::empty());
        let source = || Piped { feed: feed.clone(), opened: None };
        let (mut first, cx) = (source(), Context::detached("in"));
        first.open(&cx, 0).await.unwrap();
        assert!(source().open(&cx, 0).await.unwrap_err().to_string().contains("another source"));
    }
}
