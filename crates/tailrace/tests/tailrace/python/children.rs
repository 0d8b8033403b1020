//! What the user's code does to its process never reaches the run.

use tailrace_servers::eventually;

use super::*;

#[test]
fn a_call_that_exits_crashes_or_hangs_fails_its_row_alone() {
    let code = "
import os, signal, time
def risky(n: int) -> int:
    if n == 20: os._exit(3)
    if n == 40: os.kill(os.getpid(), signal.SIGKILL)
    if n == 60: time.sleep(600)
    return n
";
    let project = project(code, json!({"risky": {"timeout": "3s"}}), "select risky(n) as n from t", &numbers(80));
    project.exits(0, "run p.yaml --option processors.q.on_error.retries=0");
    assert_eq!(
        column(&rows(&project.read("out.jsonl")), "n"),
        Value::from_iter((0..80).filter(|n| ![20, 40, 60].contains(n)))
    );
    let [exited, killed, hung] = &failures(&project)[..] else { panic!("{:?}", failures(&project)) };
    assert_has(exited, &["in.jsonl:21", "Python ended (exit status: 3)"]);
    assert_has(killed, &["in.jsonl:41", "SIGKILL"]);
    assert_has(hung, &["in.jsonl:61", "`timeout` of 3s"]);
}

#[test]
fn what_it_prints_goes_to_the_log_and_it_reads_no_input() {
    let code = "
import atexit, os, sys
import neighbour
print('loading')
atexit.register(print, 'leaving')
def noisy(n: int) -> str:
    os.write(1, b'raw \\xff\\n')
    return sys.stdin.read() + neighbour.WORD
";
    let project = project(code, json!({"noisy": {}}), "select noisy(n) as word from t", &numbers(2));
    project.write("neighbour.py", "WORD = 'near'");
    project.write("struct.py", "raise ImportError");
    let log = project.exits(0, "run p.yaml").stderr;
    assert_has(&log, &["udfs.py: loading", "udfs.py: raw", "udfs.py: leaving"]);
    assert_eq!(column(&rows(&project.read("out.jsonl")), "word"), json!(["near", "near"]));
}

#[test]
fn a_child_and_its_own_end_when_tailrace_is_killed() {
    let code = "
import itertools, os, subprocess
def stuck(n: int) -> int:
    with open('new', 'w') as file: print(os.getpid(), subprocess.Popen(['sleep', '600']).pid, file=file)
    os.rename('new', 'ids')
    return sum(itertools.repeat(0))
";
    let project = project(code, json!({"stuck": {"timeout": "1h"}}), "select stuck(n) from t", &numbers(1));
    let mut running = Running::start(&project, "run p.yaml");
    running.until("the function is called", || project.path("ids").exists());
    drop(running);
    for id in project.read("ids").split_whitespace() {
        let status = || std::fs::read_to_string(format!("/proc/{id}/stat"));
        eventually("the process has ended", || !status().is_ok_and(|status| !status.contains(") Z ")));
    }
}

#[test]
fn a_file_that_cannot_be_loaded_stops_the_run_before_it_reads() {
    let code = "import no_such_package\ndef f(n: int) -> int: return n";
    let project = project(code, json!({"f": {}}), "select f(n) from t", &numbers(1));
    project.exits(0, "check p.yaml");
    let words = ["No module named 'no_such_package' (udfs.py:1)", "install it for"];
    assert_has(&project.exits(1, "run p.yaml").stderr, &words);
    assert_has(&project.exits(1, "check p.yaml --connect").stderr, &words);
    assert!(!project.path("out.jsonl").exists());

    let elsewhere = "run p.yaml --option functions.f.python=no/python";
    assert_has(&project.exits(1, elsewhere).stderr, &["cannot start", "no/python", "install Python"]);
}

#[test]
fn the_environment_is_the_named_one_or_else_the_active_one() {
    let code = "import os, sys\ndef home() -> str: return os.path.basename(sys.prefix)";
    let functions = json!({"home": {}, "away": {"name": "home", "python": "named"}});
    let project = project(code, functions, "select home() as home, away() as away from t", &numbers(1));
    let mut make = std::process::Command::new("python3");
    make.args(["-m", "venv", "--without-pip"]).args([project.path("active"), project.path("named")]);
    assert!(make.status().unwrap().success());
    assert!(project.command("run p.yaml").env("VIRTUAL_ENV", project.path("active")).status().unwrap().success());
    assert_eq!(rows(&project.read("out.jsonl")), [json!({"home": "active", "away": "named"})]);
}
