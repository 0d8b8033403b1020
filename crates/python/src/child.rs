//! One Python process, which has loaded one file.
//!
//! Its standard input is the socket for requests and replies. Its standard output is a lifeline that nobody writes to.
//! `child.py` moves both out of the way of the user's code, and leaves a watcher that kills the child's process group
//! when the lifeline closes. So nothing outlives tailrace, even after `kill -9` and in a call that never returns.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, ChildStderr, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::json;
use tailrace_core::{Error, Result};

use crate::message::{Message, Reply};

/// The program is passed in the environment, so that `ps` shows a short line with the user's file. Its imports must not
/// look in the pipeline's folder, which may hold a `json.py`.
const BOOTSTRAP: &str = "import os, sys; sys.path[:] = filter(None, sys.path); exec(os.environ.pop('TAILRACE_CHILD'))";
/// How often a wait looks up from its socket.
const POLL: Duration = Duration::from_millis(100);
/// How long a child has to exit by itself, and its last words to reach the log.
const GRACE: Duration = Duration::from_secs(2);
const LOG_LINE_BYTES: u64 = 16 << 10;

/// What a child runs. The source is the one that was planned, whatever has become of the file since.
#[derive(Clone, PartialEq)]
pub(crate) struct Program {
    pub python: PathBuf,
    pub folder: PathBuf,
    pub path: PathBuf,
    pub source: Vec<u8>,
}

/// When to give up waiting for a child.
#[derive(Clone, Copy)]
pub(crate) struct Limit<'a> {
    pub time: Duration,
    pub is_cancelled: &'a dyn Fn() -> bool,
}

/// Why a child gave no reply. It is of no further use then.
pub(crate) enum Lost {
    Timeout,
    Ended(String),
    Cancelled,
}

/// Dropping it kills the child and its descendants.
pub(crate) struct Child {
    process: process::Child,
    socket: UnixStream,
    lifeline: Option<UnixStream>,
    /// Closes when all that the child printed is in the log.
    log: mpsc::Receiver<()>,
}

impl Child {
    /// Waits until it has loaded the file.
    pub fn start(program: &Program, limit: Limit<'_>) -> Result<Self> {
        let mut child = Self::spawn(program).map_err(|error| {
            let (python, hint) = (program.python.display(), "install Python 3.9 or later, or name one with `python`");
            Error::fatal(format_args!("cannot start `{python}`: {error}; {hint}"))
        })?;
        let mut request = Message::new(&json!({}));
        request.add(&program.source);
        let why = match child.ask(&request, limit) {
            Ok(Reply { error: None, .. }) => return Ok(child),
            Ok(Reply { error: Some(reason), .. }) => reason.message,
            Err(Lost::Ended(why)) => why,
            Err(Lost::Timeout) => format!("it took over {:?}; raise `timeout`", limit.time),
            Err(Lost::Cancelled) => "the run has ended".to_owned(),
        };
        Err(Error::fatal(format_args!("cannot load `{}`: {why}", program.path.display())))
    }

    fn spawn(program: &Program) -> io::Result<Self> {
        let ((socket, theirs), (lifeline, watched)) = (UnixStream::pair()?, UnixStream::pair()?);
        socket.set_read_timeout(Some(POLL))?;
        socket.set_write_timeout(Some(POLL))?;
        // In a group of its own, it does not get a terminal's Ctrl-C while the run commits what it has read.
        let mut process = Command::new(&program.python)
            .args(["-u", "-c", BOOTSTRAP])
            .arg(&program.path)
            .env("TAILRACE_CHILD", include_str!("child.py"))
            .current_dir(&program.folder)
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(OwnedFd::from(watched))
            .stderr(Stdio::piped())
            .spawn()?;
        let (stderr, (done, log)) = (process.stderr.take(), mpsc::channel());
        let child = Self { process, socket, lifeline: Some(lifeline), log };
        let name = program.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        std::thread::Builder::new().name("python log".to_owned()).spawn(move || {
            stderr.into_iter().for_each(|stderr| copy_to_log(&name, stderr));
            drop(done);
        })?;
        Ok(child)
    }

    pub fn ask(&mut self, request: &Message, limit: Limit<'_>) -> Result<Reply, Lost> {
        let mut wait = Wait { child: self, limit, began: Instant::now(), lost: None };
        let reply = wait.write_all(request.bytes()).and_then(|()| Reply::read(&mut BufReader::new(&mut wait)));
        let lost = wait.lost;
        reply.map_err(|error| {
            lost.unwrap_or_else(|| match self.await_exit() {
                Some(status) => Lost::Ended(format!("Python ended ({status})")),
                None => Lost::Ended(format!("Python stopped answering ({error})")),
            })
        })
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    /// Asks it to exit, as a script does at its end.
    pub fn dismiss(&self) {
        let _ = self.socket.shutdown(Shutdown::Write);
    }

    pub fn await_exit(&mut self) -> Option<process::ExitStatus> {
        let began = Instant::now();
        while self.is_running() && began.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.process.try_wait().ok().flatten()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        self.lifeline = None;
        let _ = self.log.recv_timeout(GRACE);
    }
}

/// A child's socket, for as long as there is reason to wait for it.
struct Wait<'a, 'b> {
    child: &'a mut Child,
    limit: Limit<'b>,
    began: Instant,
    lost: Option<Lost>,
}

impl Wait<'_, '_> {
    fn persist(&mut self, mut attempt: impl FnMut(&mut UnixStream) -> io::Result<usize>) -> io::Result<usize> {
        use io::ErrorKind::{BrokenPipe, Interrupted, TimedOut, WouldBlock};
        loop {
            match attempt(&mut self.child.socket) {
                Err(error) if matches!(error.kind(), WouldBlock | TimedOut | Interrupted) => {}
                outcome => return outcome,
            }
            if (self.limit.is_cancelled)() {
                self.lost = Some(Lost::Cancelled);
            } else if self.began.elapsed() > self.limit.time {
                self.lost = Some(Lost::Timeout);
            }
            // A process that it has forked may keep the socket open after its death.
            if self.lost.is_some() || !self.child.is_running() {
                return Err(BrokenPipe.into());
            }
        }
    }
}

impl Read for Wait<'_, '_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.persist(|socket| socket.read(into))
    }
}

impl Write for Wait<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.persist(|socket| socket.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What a child prints goes through the log, which hides secrets.
fn copy_to_log(name: &str, stderr: ChildStderr) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    while let Ok(1..) = stderr.by_ref().take(LOG_LINE_BYTES).read_until(b'\n', &mut line) {
        tracing::info!("{name}: {}", String::from_utf8_lossy(&line).trim_end());
        line.clear();
    }
}
