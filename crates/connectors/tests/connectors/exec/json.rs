use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use tailrace_core::ErrorKind;

use super::{Step, python};

fn step(code: &str) -> Step {
    Step::new(json!({"command": python(code), "max_record_size": "1KiB"}))
}

#[tokio::test]
async fn a_record_gives_none_one_or_many_in_order_with_both_pipes_overflowing() {
    let mut step = step("    for n in numbers(): answer(*[n * 10] * (n % 3))").open().await;
    let outcome = step.process(0..30_000).await;
    let expected: Vec<_> = (0..30_000).flat_map(|n| vec![(Some(n), n * 10); n as usize % 3]).collect();
    assert!(outcome.made[0] == expected);
    outcome.assert_failed(&[]);
}

#[tokio::test]
async fn records_are_sent_without_waiting_for_answers() {
    let code = "
        for n, _ in list(zip(range(50), numbers())): answer(n)
        hang()";
    assert_eq!(step(code).open().await.process(0..50).await.values(), Vec::from_iter(0..50));
}

#[tokio::test]
async fn only_the_record_at_fault_is_charged() {
    let code = r#"
        for n in numbers():
            if n == 1: print('{"error": "no such account"}', flush=True)
            elif n == 3: os._exit(3)
            elif n == 5: os.kill(os.getpid(), 9)
            elif n == 7: print("hello", flush=True)
            elif n == 9: print('{"n": 9}', flush=True)
            elif n == 11: answer(n, 1.5)
            elif n == 13: print("[" * 5000, end="", flush=True); hang()
            elif n == 15: os.write(1, b'[{"n": "\xff"}]\n')
            elif n == 17: sys.exit(0)
            elif n == 19: print("[5]", flush=True)
            else: answer(n)"#;
    let outcome = step(code).open().await.process(0..21).await;
    assert_eq!(outcome.values(), Vec::from_iter((0..21).step_by(2)));
    outcome.assert_failed(&[
        (1, "no such account"),
        (3, "status 3"),
        (5, "signal 9"),
        (7, "`hello`"),
        (9, "an array of records"),
        (11, "`n`"),
        (13, "max_record_size"),
        (15, "not JSON"),
        (17, "status 0"),
        (19, "the child's output"),
    ]);
}

#[tokio::test(start_paused = true)]
async fn a_hang_is_charged_to_its_record_by_the_real_clock() {
    let mut step = step("    for n in numbers(): hang() if n == 2 else answer(n)").impatient().open().await;
    let outcome = step.process(0..5).await;
    assert_eq!(outcome.values(), [0, 1, 3, 4]);
    outcome.assert_failed(&[(2, "message_timeout")]);
    assert_eq!(step.cx.metrics.named("restarts").get(), 1);
}

#[tokio::test]
async fn a_record_whose_answer_died_in_a_buffer_passes_its_retry() {
    let code = r#"
        while lines := os.read(0, 1 << 16).splitlines():
            batch = [json.loads(line)["n"] for line in lines]
            if 6 in batch: os._exit(1)
            for n in batch: answer(n)"#;
    let mut step = step(code).open().await;
    let first = step.process(0..10).await;
    let retry = step.process(first.failed.iter().map(|(n, _)| *n)).await;
    retry.assert_failed(&[(6, "status 1")]);
    let mut values = [first.values(), retry.values()].concat();
    values.sort_unstable();
    assert_eq!(values, [0, 1, 2, 3, 4, 5, 7, 8, 9]);
}

#[tokio::test]
async fn a_child_that_retires_costs_no_try() {
    let outcome = step("    for _, n in zip(range(4), numbers()): answer(n)").open().await.process(0..10).await;
    assert_eq!(outcome.values(), Vec::from_iter(0..10));
    outcome.assert_failed(&[]);
}

#[tokio::test]
async fn a_byte_order_mark_and_crlf_pass() {
    let code = r#"    for n in numbers(): os.write(1, b"\xef\xbb\xbf" * (n == 0) + b'[{"n": %d}]\r\n' % n)"#;
    assert_eq!(step(code).open().await.process(0..3).await.values(), [0, 1, 2]);
}

#[tokio::test]
async fn surplus_answers_end_the_run_rather_than_go_to_other_records() {
    let mut step = step(r#"    for n in numbers(): os.write(1, b"[]\n[]\n")"#).open().await;
    let error = step.attempt(0..3).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Fatal && error.to_string().contains("more answers"), "{error}");
}

#[tokio::test]
async fn a_batch_goes_on_where_it_was_once_a_child_can_start_again() {
    let script = r#"while read -r line; do
        case $line in *1*) rm shell; exit 3;; esac
        echo "$line" >> seen; echo "[$line]"
    done"#;
    let step = Step::new(json!({"command": ["./shell", "-c", script]}));
    let shell = step.folder.0.path().join("shell");
    symlink("/bin/sh", &shell).unwrap();
    let mut step = step.open().await;
    assert_eq!(step.attempt(0..3).await.unwrap_err().kind(), ErrorKind::Unavailable);

    assert!(!fs::exists(&shell).unwrap());
    symlink("/bin/sh", &shell).unwrap();
    let outcome = step.process(0..3).await;
    assert_eq!(outcome.values(), [0, 2]);
    outcome.assert_failed(&[(1, "status 3")]);
    assert_eq!(step.folder.read("seen"), "{\"n\":0}\n{\"n\":2}\n");
}

#[tokio::test]
async fn a_missing_program_is_named_and_its_arguments_are_not() {
    let mut step = Step::new(json!({"command": ["./missing", "hunter2"]}));
    let error = step.processor.open(&step.cx).await.unwrap_err();
    let text = error.to_string();
    assert!(error.kind() == ErrorKind::Fatal && text.contains("./missing") && !text.contains("hunter2"), "{text}");
    step.processor.close().await;
}
