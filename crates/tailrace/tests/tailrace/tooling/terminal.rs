//! `tailrace sql` on a terminal.
#![cfg(target_os = "linux")]

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use tailrace_servers::terminal::Terminal;

use super::*;

const ERASE_LINE: &str = "\x1b[2K";

#[test]
fn an_updating_answer_is_redrawn_while_the_input_goes_on_and_printed_at_a_stop() {
    let project = Project::new("");
    let terminal = Terminal::plug(project.path("tty"));
    let screen = File::options().write(true).custom_flags(libc::O_NOCTTY).open(project.path("tty")).unwrap();
    let mut command = project.command("sql");
    command.arg("select sum(n) as total from stdin").env("TERM", "xterm");
    let mut child = command.stdin(Stdio::piped()).stdout(screen).stderr(Stdio::null()).spawn().unwrap();
    let (mut input, mut shown) = (child.stdin.take().unwrap(), String::new());
    let deadline = Instant::now() + Duration::from_secs(60);
    for (n, total) in [(100, " 100 │"), (23, " 123 │")] {
        writeln!(input, "{}", json!({"n": n})).unwrap();
        while !shown.contains(total) {
            assert!(Instant::now() < deadline, "expected {total} in:\n{shown}");
            shown += &String::from_utf8_lossy(&terminal.receive());
        }
    }
    exits(0, Command::new("kill").arg(child.id().to_string()));
    assert!(child.wait().unwrap().success());
    shown += &String::from_utf8_lossy(&terminal.receive());
    let (erased, last) = shown.rsplit_once(ERASE_LINE).unwrap();
    assert!(erased.contains("so far") && !last.contains("so far") && last.contains(" 123 │"), "{shown}");
}
