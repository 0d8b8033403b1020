//! Stopping a run cleanly at a signal.

use std::fs::File;
use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::cli::console::Console;

/// A token that SIGINT or SIGTERM cancels. A second signal ends the process, which state survives as it does a kill.
///
/// In a terminal, SIGHUP says that the terminal was closed, and cancels it too. A service gets SIGHUP from someone who
/// expects a reload, and goes on. Under `nohup` the signal stays ignored, also for child processes.
pub(crate) fn stop_on_signal(console: Console) -> io::Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hangup = (!is_hangup_ignored()).then(|| signal(SignalKind::hangup())).transpose()?;
    let has_terminal = File::open("/dev/tty").is_ok();
    // With a handler, a write past `ulimit -f` is an error that names its file, and does not kill the process. The
    // handler outlives this listener, and a child does not inherit it.
    drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
    let token = CancellationToken::new();
    let stop = token.clone();
    tokio::spawn(async move {
        loop {
            let is_hangup = tokio::select! {
                _ = interrupt.recv() => false,
                _ = terminate.recv() => false,
                () = next(&mut hangup) => true,
            };
            match (is_hangup, stop.is_cancelled()) {
                // A terminal that closes may send two: its own and the shell's.
                (true, true) => {}
                (true, false) if !has_terminal => {
                    console.warn(
                        "SIGHUP is ignored, since a run does not reload its pipeline. To apply an edit, restart it",
                    );
                }
                (true, false) => {
                    stop.cancel();
                    console
                        .say("stopping at SIGHUP: committing what was read; to outlast a terminal, run under `nohup`");
                }
                (false, false) => {
                    stop.cancel();
                    console.say("stopping: committing what was read; a second signal exits at once");
                }
                (false, true) => std::process::exit(1),
            }
        }
    });
    Ok(token)
}

async fn next(signal: &mut Option<Signal>) {
    match signal {
        Some(signal) => signal.recv().await.unwrap_or_default(),
        None => std::future::pending().await,
    }
}

fn is_hangup_ignored() -> bool {
    // SAFETY: all zeros are a valid `sigaction`. With a null for the new action, the call only writes the current one.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
