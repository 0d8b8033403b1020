//! Tells the server how far its log was received, and how far it is committed and need not be kept.
//!
//! A task does so, since a commit is heard of while nobody reads.

use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::feed::SlotReader;
use super::session::TERMINATE;

const FINISHING: Duration = Duration::from_secs(1);
const CONFIRMING: Duration = Duration::from_secs(3);
/// The server ends a session that is silent for a minute, as one would be while tables are copied.
const SIGN_OF_LIFE: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub(super) struct Feedback {
    status: watch::Sender<Status>,
    tasks: TaskTracker,
    /// While the log is read in pieces, there is no stream to answer on, and this tells the server of the last commit.
    deferred: watch::Sender<Option<Arc<SlotReader>>>,
}

#[derive(Clone, Copy, Default)]
struct Status {
    received: u64,
    committed: u64,
    is_last: bool,
}

impl Feedback {
    /// It is sent even if it is no news, as a sign of life.
    pub fn received(&self, lsn: u64) {
        self.status.send_modify(|status| status.received = status.received.max(lsn));
    }

    pub fn committed(&self, lsn: u64) {
        self.status.send_if_modified(|status| std::mem::replace(&mut status.committed, lsn) != lsn);
    }

    pub fn has_committed(&self, lsn: u64) -> bool {
        self.status.borrow().committed >= lsn
    }

    pub async fn until_committed(&self, lsn: u64) {
        drop(self.status.subscribe().wait_for(|status| status.committed >= lsn).await);
    }

    pub fn defer_to(&self, reader: Arc<SlotReader>) {
        self.deferred.send_replace(Some(reader));
    }

    /// A failure is for the connection's reader to notice.
    pub fn send_to(&self, mut socket: impl AsyncWrite + Unpin + Send + 'static) -> AbortOnDropHandle<Option<()>> {
        self.deferred.send_replace(None);
        let mut statuses = self.status.subscribe();
        AbortOnDropHandle::new(self.tasks.spawn(async move {
            let mut confirmed = 0;
            loop {
                let Status { received, committed, is_last } = *statuses.borrow_and_update();
                // A server that shuts down waits until all is flushed, which a sink on that server would never allow.
                // Told of no flushed position, it waits only until all is received.
                let flushed = if std::mem::replace(&mut confirmed, committed) == committed { 0 } else { committed };
                socket.write_all(&update(received.max(committed), flushed)).await.ok()?;
                socket.flush().await.ok()?;
                if is_last {
                    return socket.write_all(TERMINATE).await.ok();
                }
                timeout(SIGN_OF_LIFE, statuses.changed()).await.unwrap_or(Ok(())).ok()?;
            }
        }))
    }

    /// Waits until the last commit is sent.
    pub async fn finish(&self) {
        self.status.send_modify(|status| status.is_last = true);
        self.tasks.close();
        drop(timeout(FINISHING, self.tasks.wait()).await);
        let (deferred, committed) = (self.deferred.send_replace(None), self.status.borrow().committed);
        if let Some(reader) = deferred {
            // If it fails, the next run moves the slot.
            drop(timeout(CONFIRMING, reader.confirm(committed)).await);
        }
    }
}

pub(super) fn update(received: u64, flushed: u64) -> Vec<u8> {
    let (mut message, applied, clock) = (b"d\0\0\0\x26r".to_vec(), flushed, 0);
    [received, flushed, applied, clock].into_iter().for_each(|word| message.put_u64(word));
    message.put_u8(0);
    message
}
