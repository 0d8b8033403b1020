//! A connection to one broker. Its task answers pings, matches answers to requests, and passes on all else as events.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use parking_lot::Mutex;
use tailrace_core::{Error, Result, tls};
use tokio::io::{AsyncWriteExt, BufWriter, ReadHalf, WriteHalf};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};
use tokio_util::task::AbortOnDropHandle;

use crate::frame;
use crate::proto::{Command, Delivery, Empty, Envelope, Refusal, code};
use crate::service::{Address, Service, Stream};

/// A broker that leaves a request or a ping unanswered for this long counts as lost.
pub(crate) const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const PING_INTERVAL: Duration = Duration::from_secs(15);
const GREETING_BYTES: usize = 64 << 10;
const LARGEST_FRAME_BYTES: usize = 1 << 30;
const DEFAULT_MESSAGE_BYTES: usize = 5 << 20;
/// A consumer's permits count messages of any size, so a connection also stops reading when this much awaits the source.
const UNREAD_BYTES: usize = 16 << 20;

pub(crate) enum Event {
    Entry(Received),
    Command(Command),
    Lost(Error),
}

pub(crate) struct Received {
    pub delivery: Delivery,
    pub bytes: Bytes,
    _room: OwnedSemaphorePermit,
}

type Frames = FramedRead<ReadHalf<Box<dyn Stream>>, LengthDelimitedCodec>;
type Writer = BufWriter<WriteHalf<Box<dyn Stream>>>;
/// The requests that await an answer, by their ids, or why none will come.
type Requests = Mutex<Result<HashMap<u64, oneshot::Sender<Command>>>>;

pub(crate) struct Connection {
    pub max_message_bytes: usize,
    outgoing: UnboundedSender<Bytes>,
    requests: Arc<Requests>,
    next_request: AtomicU64,
    _task: AbortOnDropHandle<()>,
}

impl Connection {
    pub async fn open(
        service: &Service,
        address: &Address,
        behind_proxy: Option<&Address>,
        events: UnboundedSender<Event>,
    ) -> Result<Arc<Self>> {
        let greeted = timeout(CONNECT_TIMEOUT, greet(service, address, behind_proxy)).await;
        let (mut frames, mut writer, max_message_bytes) = greeted
            .unwrap_or_else(|_| Err(silence()))
            .map_err(|error| error.context(format_args!("cannot connect to Pulsar at {address}")))?;
        frames.decoder_mut().set_max_frame_length(LARGEST_FRAME_BYTES);
        let (outgoing, mut queued) = mpsc::unbounded_channel();
        let requests = Arc::new(Mutex::new(Ok(HashMap::new())));
        let (pongs, waiting, address) = (outgoing.clone(), requests.clone(), address.clone());
        let task = tokio::spawn(async move {
            let ended = tokio::select! {
                ended = read(&mut frames, &pongs, &waiting, &events) => ended,
                ended = write(&mut writer, &mut queued) => ended.map_err(Error::unavailable),
            };
            let Err(error) = ended else { return };
            let error = error.context(format_args!("lost the connection to Pulsar at {address}"));
            *waiting.lock() = Err(error.clone());
            drop(events.send(Event::Lost(error)));
        });
        let (next_request, _task) = (AtomicU64::new(0), AbortOnDropHandle::new(task));
        Ok(Arc::new(Self { max_message_bytes, outgoing, requests, next_request, _task }))
    }

    /// If the connection is lost, an event says so.
    pub fn send(&self, frame: Bytes) {
        drop(self.outgoing.send(frame));
    }

    /// Sends the command that `make` gives for a request's id, and waits for the answer, which may be a refusal.
    pub async fn exchange(&self, make: impl FnOnce(u64) -> Command) -> Result<Command> {
        let (id, (sender, answer)) = (self.next_request.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.requests.lock().as_mut().map_err(|error| error.clone())?.insert(id, sender);
        self.send(frame::encode(make(id)));
        let answer = timeout(ANSWER_TIMEOUT, answer).await.ok().and_then(Result::ok);
        answer.ok_or_else(|| self.requests.lock().as_ref().err().cloned().unwrap_or_else(silence))
    }

    /// The same, where a refusal is an error.
    pub async fn request(&self, make: impl FnOnce(u64) -> Command) -> Result<Command> {
        match self.exchange(make).await? {
            Command::Error(Refusal { code, message, .. }) => Err(refusal(code, &message)),
            answer => Ok(answer),
        }
    }
}

/// A server's error. One that no retry can mend is fatal.
pub(crate) fn refusal(code: i32, message: &str) -> Error {
    match code {
        code::AUTHENTICATION => Error::fatal(format_args!("it refused the client ({message}): check `token`")),
        code::AUTHORIZATION => Error::fatal(format_args!("the client's role lacks a permission ({message})")),
        code::UNSUPPORTED_VERSION
        | code::TOPIC_NOT_FOUND
        | code::SUBSCRIPTION_NOT_FOUND
        | code::TOPIC_TERMINATED
        | code::INVALID_TOPIC_NAME
        | code::INCOMPATIBLE_SCHEMA
        | code::NOT_ALLOWED => Error::fatal(message),
        _ => Error::unavailable(message),
    }
}

pub(crate) fn silence() -> Error {
    Error::unavailable("the broker does not answer")
}

pub(crate) fn unexpected() -> Error {
    Error::fatal("it does not answer in Pulsar's binary protocol: check the port, and whether it wants `pulsar+ssl://`")
}

async fn greet(
    service: &Service,
    address: &Address,
    behind_proxy: Option<&Address>,
) -> Result<(Frames, Writer, usize)> {
    let failed = |error: io::Error| match tls::refusal(&error) {
        Some(refusal) => refusal,
        None if error.kind() == io::ErrorKind::InvalidData => unexpected(),
        None => Error::unavailable(error),
    };
    let (reader, writer) = tokio::io::split(service.open(address).await.map_err(failed)?);
    let mut frames = LengthDelimitedCodec::builder().max_frame_length(GREETING_BYTES).new_read(reader);
    let mut writer = BufWriter::with_capacity(GREETING_BYTES, writer);
    writer.write_all(&frame::encode(Command::Connect(service.greeting(behind_proxy)))).await.map_err(failed)?;
    writer.flush().await.map_err(failed)?;
    let hung_up = || Error::unavailable("it hung up, as one does that wants `pulsar+ssl://`");
    let mut answer = frames.next().await.ok_or_else(hung_up)?.map_err(failed)?.freeze();
    match frame::take_sized::<Envelope>(&mut answer).and_then(|envelope| envelope.command) {
        Some(Command::Connected(connected)) => {
            let limit = connected.max_message_bytes.and_then(|bytes| usize::try_from(bytes).ok());
            Ok((frames, writer, limit.unwrap_or(DEFAULT_MESSAGE_BYTES)))
        }
        Some(Command::Error(Refusal { code, message, .. })) => Err(refusal(code, &message)),
        _ => Err(unexpected()),
    }
}

async fn read(
    frames: &mut Frames,
    outgoing: &UnboundedSender<Bytes>,
    requests: &Requests,
    events: &UnboundedSender<Event>,
) -> Result<()> {
    let room = Arc::new(Semaphore::new(UNREAD_BYTES));
    loop {
        let frame = timeout(ANSWER_TIMEOUT, frames.next()).await.map_err(|_| silence())?;
        let mut bytes = frame.ok_or_else(|| Error::unavailable("it hung up"))?.map_err(Error::unavailable)?.freeze();
        match frame::take_sized::<Envelope>(&mut bytes).ok_or_else(unexpected)?.command {
            None | Some(Command::Pong(_)) => {}
            Some(Command::Ping(_)) => drop(outgoing.send(frame::encode(Command::Pong(Empty {})))),
            Some(Command::Message(delivery)) => {
                let size_bytes = (size_of::<Received>() + bytes.len()).min(UNREAD_BYTES);
                let _room = room.clone().acquire_many_owned(size_bytes as u32).await.map_err(Error::fatal)?;
                drop(events.send(Event::Entry(Received { delivery, bytes, _room })));
            }
            Some(command) => match command.answered_request() {
                Some(id) => {
                    let asker = requests.lock().as_mut().ok().and_then(|waiting| waiting.remove(&id));
                    drop(asker.map(|asker| asker.send(command)));
                }
                None => drop(events.send(Event::Command(command))),
            },
        }
    }
}

/// It pings by itself, which also keeps the broker from hanging up while `read` waits for room.
async fn write(writer: &mut Writer, queued: &mut UnboundedReceiver<Bytes>) -> io::Result<()> {
    let mut pings = tokio::time::interval_at(tokio::time::Instant::now() + PING_INTERVAL, PING_INTERVAL);
    loop {
        let frame = tokio::select! {
            Some(frame) = queued.recv() => frame,
            _ = pings.tick() => frame::encode(Command::Ping(Empty {})),
        };
        writer.write_all(&frame).await?;
        if queued.is_empty() {
            writer.flush().await?;
        }
    }
}
