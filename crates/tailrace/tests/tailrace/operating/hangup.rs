//! SIGHUP never ends a run without a word.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;

use tailrace_servers::terminal::Terminal;

use super::*;

const TICKS: &str = "checkpoint: {interval: 50ms}
sources: {src: {type: generate, max_rate: 100}}
sinks: {out: {type: file, input: src, path: out.jsonl}}";

/// Starts a run in a session of its own, and waits for its first rows.
fn start(project: &Project, has_terminal: bool, is_under_nohup: bool) -> Running<'_> {
    let open =
        || File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(project.path("tty")).unwrap();
    let (terminal, mut command) = (has_terminal.then(open), project.command("run p.yaml"));
    // SAFETY: these calls are safe between a fork and an exec, and `terminal` is open.
    unsafe {
        command.pre_exec(move || {
            libc::setsid();
            if let Some(terminal) = &terminal {
                libc::ioctl(terminal.as_raw_fd(), libc::TIOCSCTTY, 0);
            }
            libc::signal(libc::SIGHUP, if is_under_nohup { libc::SIG_IGN } else { libc::SIG_DFL });
            Ok(())
        });
    }
    let mut run = Running::spawn(project, command);
    goes_on(&mut run);
    run
}

fn goes_on(run: &mut Running<'_>) {
    let project = run.project();
    let before = lines_of(project, "out.jsonl").len();
    run.until("more rows are written", || lines_of(project, "out.jsonl").len() > before + 20);
}

#[test]
fn a_terminal_that_closes_stops_the_run_cleanly() {
    let project = Project::new(TICKS);
    let terminal = Terminal::plug(project.path("tty"));
    let run = start(&project, true, false);
    drop(terminal);
    assert_eq!(run.status(), 0);
    assert_has(&project.read("stderr"), &["stopping at SIGHUP", "stopped after"]);
}

#[test]
fn under_nohup_the_run_outlasts_its_terminal() {
    let project = Project::new(TICKS);
    let terminal = Terminal::plug(project.path("tty"));
    let mut run = start(&project, true, true);
    drop(terminal);
    run.signal(libc::SIGHUP);
    goes_on(&mut run);
    run.stop();
    assert!(!project.read("stderr").contains("SIGHUP"));
}

#[test]
fn a_service_that_is_told_to_reload_says_that_it_cannot_and_goes_on() {
    let project = Project::new(TICKS);
    let mut run = start(&project, false, false);
    run.signal(libc::SIGHUP);
    run.says("SIGHUP is ignored");
    goes_on(&mut run);
    run.stop();
}
