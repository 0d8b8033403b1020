//! Messages and commands on a connection in the replication protocol.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use postgres_protocol::message::frontend;
use tailrace_core::tls;
use tailrace_core::{Error, Result};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};

use crate::fault::{self};

pub(super) const READ_BYTES: usize = 256 << 10;
const COPY_DONE: &[u8] = b"c\0\0\0\x04";
pub(super) const TERMINATE: &[u8] = b"X\0\0\0\x04";

pub(super) struct Session {
    pub inbox: Inbox,
    pub outbox: WriteHalf<Box<dyn Socket>>,
    pub user: String,
}

pub(super) struct Inbox {
    socket: ReadHalf<Box<dyn Socket>>,
    buffer: BytesMut,
}

pub(super) fn broken(expected: &str) -> Error {
    Error::fatal(format_args!("the server sent something other than {expected}"))
}

impl Session {
    pub fn new(socket: Box<dyn Socket>, user: &str) -> Self {
        let (socket, outbox) = tokio::io::split(socket);
        Self { inbox: Inbox { socket, buffer: BytesMut::new() }, outbox, user: user.to_owned() }
    }

    pub async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let mut message = BytesMut::new();
        write(&mut message)?;
        self.send_bytes(&message).await
    }

    pub async fn send_bytes(&mut self, message: &[u8]) -> Result<()> {
        self.outbox.write_all(message).await.map_err(lost)?;
        self.outbox.flush().await.map_err(lost)
    }

    /// Passes over all that comes until the server is ready for a command.
    pub async fn until_ready(&mut self) -> Result<()> {
        while self.inbox.receive().await?.0 != b'Z' {}
        Ok(())
    }

    /// Ends a stream of the log, and waits until the server has released the slot.
    pub async fn end_stream(&mut self) -> Result<()> {
        self.send_bytes(COPY_DONE).await?;
        self.until_ready().await
    }

    /// Says that it ends, so that the server does not log a lost connection.
    pub async fn leave(mut self) {
        drop(self.send_bytes(TERMINATE).await);
    }

    /// Gives the values of the command's last row, once it has ended or has begun to stream.
    pub async fn run(&mut self, command: &str) -> Result<Vec<String>> {
        self.send(|out| frontend::query(command, out)).await?;
        let mut values = Vec::new();
        loop {
            match self.inbox.receive().await? {
                (b'Z' | b'W', _) => return Ok(values),
                (b'D', row) => values = values_of(row).ok_or_else(|| broken("a row"))?,
                _ => {}
            }
        }
    }
}

impl Inbox {
    /// Whether a whole message has been received.
    pub fn has_message(&self) -> bool {
        self.buffer.get(1..5).is_some_and(|mut length| (length.get_u32() as usize) < self.buffer.len())
    }

    /// The next message's tag and body, or the error that it is. Nothing is lost if the future is dropped.
    pub async fn receive(&mut self) -> Result<(u8, Bytes)> {
        loop {
            let length = self.buffer.get(1..5).map(|mut length| length.get_u32() as usize);
            let Some(length) = length.filter(|length| *length < self.buffer.len()) else {
                if self.buffer.capacity() - self.buffer.len() < READ_BYTES / 16 {
                    self.buffer.reserve(READ_BYTES);
                }
                match self.socket.read_buf(&mut self.buffer).await.map_err(lost)? {
                    0 => return Err(Error::unavailable("the server closed the connection")),
                    _ => continue,
                }
            };
            if length < 4 {
                return Err(broken("a message"));
            }
            let tag = self.buffer[0];
            self.buffer.advance(5);
            match (tag, self.buffer.split_to(length - 4).freeze()) {
                (b'E', fields) => return Err(error_of(&fields)),
                // Notices, and news of settings.
                (b'N' | b'S', _) => {}
                message => return Ok(message),
            }
        }
    }
}

fn values_of(mut row: Bytes) -> Option<Vec<String>> {
    let value = |row: &mut Bytes| {
        let length = row.try_get_i32().ok()?.max(0) as usize;
        (length <= row.len()).then(|| String::from_utf8_lossy(&row.split_to(length)).into_owned())
    };
    (0..row.try_get_u16().ok()?).map(|_| value(&mut row)).collect()
}

fn error_of(fields: &[u8]) -> Error {
    let fields = String::from_utf8_lossy(fields);
    let field = |code: char| fields.split('\0').find_map(|field| field.strip_prefix(code));
    let message = fault::join(field('M').unwrap_or_default(), [field('D'), field('H')]);
    fault::of_state(field('C').unwrap_or_default(), message)
}

pub(super) trait Socket: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Socket for T {}

pub(super) fn lost(error: io::Error) -> Error {
    tls::refusal(&error).unwrap_or_else(|| Error::unavailable(error))
}
