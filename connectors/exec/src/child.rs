//! One running child and its three pipes.

use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};
use tailrace_core::Result;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::task::JoinHandle;

use super::alarm::Alarm;
use super::fault::Fault;
use super::program::Program;
use super::tether::Tether;

const READ_BYTES: usize = 64 * 1024;
/// A longer line of standard error is logged in pieces.
const LOG_LINE_BYTES: u64 = 16 * 1024;
/// How long a child has to exit after its input is closed, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
/// How long to wait for a dead child's pipes to close. Only a descendant that left its group can hold them open.
const LINGER: Duration = Duration::from_secs(1);

/// Dropping it kills the child and its descendants.
pub struct Child {
    /// What is yet to be written to it.
    pub outbox: BytesMut,
    stdin: Option<ChildStdin>,
    stdout: Option<ChildStdout>,
    logs: Vec<JoinHandle<()>>,
    tether: Option<Tether>,
    process: tokio::process::Child,
    status: Option<ExitStatus>,
}

impl Child {
    pub fn start(program: &Program, operator: &Arc<str>, stdin: Stdio) -> Result<Self> {
        let mut command = program.command();
        command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let (mut process, tether) = Tether::spawn(command).map_err(|error| program.explain(&error))?;
        Ok(Self {
            outbox: BytesMut::new(),
            stdin: process.stdin.take(),
            stdout: process.stdout.take(),
            logs: Vec::from_iter(process.stderr.take().map(|stderr| tokio::spawn(log(operator.clone(), stderr)))),
            tether: Some(tether),
            process,
            status: None,
        })
    }

    /// Starts one that is only written to. Its standard output goes to the log too.
    pub fn start_reader(program: &Program, operator: &Arc<str>) -> Result<Self> {
        let mut child = Self::start(program, operator, Stdio::piped())?;
        child.logs.extend(child.stdout.take().map(|stdout| tokio::spawn(log(operator.clone(), stdout))));
        Ok(child)
    }

    /// Writes all of the outbox to a [reader](Self::start_reader), unless that has exited or takes nothing for `waited`.
    pub async fn feed(&mut self, waited: Duration) -> Result<(), Fault> {
        let (mut alarm, hint) = (Alarm::default(), "it must read its input");
        if let Ok(Some(status)) = self.process.try_wait() {
            return Err(Fault::Exited(status));
        }
        while !self.outbox.is_empty() {
            let Some(stdin) = &mut self.stdin else { return Err(self.exit(waited, hint).await) };
            match alarm.before(Instant::now() + waited, stdin.write(&self.outbox)).await {
                Some(Ok(count @ 1..)) => self.outbox.advance(count),
                Some(_) => self.stdin = None,
                None => return Err(Fault::Silent { waited, hint }),
            }
        }
        Ok(())
    }

    /// Closes a reader's input, and waits for exit 0.
    pub async fn conclude(&mut self, waited: Duration) -> Result<(), Fault> {
        self.close_input();
        let fault = self.exit(waited, "it must exit when its input is closed").await;
        if fault.is_clean_exit() { Ok(()) } else { Err(fault) }
    }

    async fn exit(&mut self, waited: Duration, hint: &'static str) -> Fault {
        let exited = Alarm::default().before(Instant::now() + waited, self.exchange(&mut BytesMut::new())).await;
        exited.and_then(Result::err).unwrap_or(Fault::Silent { waited, hint })
    }

    /// Writes the outbox until the child prints something, which is added to `into`. It loses nothing when dropped.
    pub async fn exchange(&mut self, into: &mut BytesMut) -> Result<usize, Fault> {
        into.reserve(READ_BYTES);
        let mut alarm = Alarm::default();
        loop {
            let Self { outbox, stdin, stdout, process, status, .. } = self;
            if let (None, Some(status)) = (&stdout, *status) {
                return Err(Fault::Exited(status));
            }
            tokio::select! {
                biased;
                Some(written) = async { Some(stdin.as_mut()?.write(outbox).await) }, if !outbox.is_empty() => {
                    match written {
                        Ok(count @ 1..) => outbox.advance(count),
                        // What it printed before it stopped reading still counts.
                        _ => *stdin = None,
                    }
                }
                Some(read) = async { Some(stdout.as_mut()?.read_buf(into).await) } => match read {
                    Ok(count @ 1..) => return Ok(count),
                    _ => *stdout = None,
                },
                exited = process.wait(), if status.is_none() => {
                    // Waiting fails only where SIGCHLD is ignored, and the status is lost.
                    *status = Some(exited.unwrap_or_else(|_| std::os::unix::process::ExitStatusExt::from_raw(1 << 8)));
                    self.tether = None;
                }
                () = alarm.until(Instant::now() + LINGER), if status.is_some() => *stdout = None,
            }
        }
    }

    /// Lets it read the end of its input.
    pub fn close_input(&mut self) {
        self.stdin = None;
    }

    /// Ends it politely: by the end of its input, then by SIGTERM, and only then by SIGKILL.
    pub async fn close(mut self) {
        if self.stdin.take().is_some() {
            self.await_exit(GRACE).await;
        }
        self.tether.iter().for_each(|tether| tether.signal(libc::SIGTERM));
        self.await_exit(GRACE).await;
        self.kill().await;
    }

    /// Ends it at once, and waits until its last words are in the log.
    pub async fn kill(mut self) {
        self.tether = None;
        let gone = async {
            let _ = self.process.wait().await;
            for log in self.logs.drain(..) {
                let _ = log.await;
            }
        };
        Alarm::default().before(Instant::now() + LINGER, gone).await;
    }

    async fn await_exit(&mut self, time_limit: Duration) {
        let mut unwanted = BytesMut::new();
        let exit = async {
            while self.exchange(&mut unwanted).await.is_ok() {
                unwanted.clear();
            }
        };
        Alarm::default().before(Instant::now() + time_limit, exit).await;
    }
}

/// Standard error goes through the log, which names the operator and hides secrets.
async fn log(operator: Arc<str>, stderr: impl AsyncRead + Unpin) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    while let Ok(1..) = (&mut stderr).take(LOG_LINE_BYTES).read_until(b'\n', &mut line).await {
        tracing::info!("{operator}: {}", String::from_utf8_lossy(&line).trim_end());
        line.clear();
    }
}
