use serde_json::{Value, json};
use tailrace_core::ErrorKind;

use super::{Step, merged, python};

fn bolt_with(options: Value, code: &str) -> Step {
    Step::new(merged(json!({"command": python(code), "protocol": "storm", "hold": false}), options))
}

fn bolt(code: &str) -> Step {
    bolt_with(json!({}), code)
}

#[tokio::test]
async fn the_handshake_has_the_settings_and_the_columns() {
    let options = json!({"conf": {"mine": [1]}, "tick": "5s", "streams": {"odd": {"n": "bigint", "why": "text"}}});
    let step = bolt_with(options, "    note('setup', json.dumps(greet())); list(tuples())").open().await;
    let setup: Value = serde_json::from_str(&step.folder.read("setup")).unwrap();
    let (conf, context) = (&setup["conf"], &setup["context"]);
    assert_eq!((&conf["mine"], &conf["topology.tick.tuple.freq.secs"]), (&json!([1]), &json!(5)));
    assert_eq!(context["task->component"][context["taskid"].to_string()], "step");
    assert_eq!(context["source->stream->fields"], json!({"input": {"default": ["n"]}}));
    assert_eq!(context["stream->outputfields"], json!({"default": ["n"], "odd": ["n", "why"]}));
}

#[tokio::test]
async fn task_ids_go_only_to_emits_that_wait_for_them_also_behind_a_full_pipe() {
    let code = r#"
        greet()
        for id, n in tuples():
            emit(n, anchors=[id])
            send("emit", tuple=[n], anchors=[id], task=2)
            send("emit", tuple=[n], anchors=[id], stream="more")
            assert task_ids() == [2]
            send("ack", id=id)"#;
    let mut step = bolt_with(json!({"streams": {"more": {"n": "bigint"}}}), code).open().await;
    let outcome = step.process(0..2000).await;
    outcome.assert_failed(&[]);
    assert!(outcome.values() == Vec::from_iter((0..2000).flat_map(|n| [n, n])));
    assert!(outcome.made[1] == Vec::from_iter((0..2000).map(|n| (Some(n), n))));
}

#[tokio::test]
async fn only_the_tuple_at_fault_is_charged_and_what_it_emitted_is_discarded() {
    let code = r#"
        greet()
        for id, n in tuples():
            emit(n, anchors=[id])
            if n == 1: send("fail", id=id); continue
            if n == 3: send("error", msg="Traceback\nKeyError: 3"); send("sync"); send("fail", id=id); os._exit(1)
            if n == 5: send("error", msg="out of luck"); os._exit(4)
            if n == 7: print("hello", flush=True)
            if n == 9: emit(n, n, anchors=[id])
            if n == 11: emit("eleven", anchors=[id])
            if n == 13: emit(n, anchors=[id], stream="nowhere")
            if n == 15: send("explode")
            if n == 17: hang()
            send("ack", id=id)"#;
    let outcome = bolt(code).impatient().open().await.process(0..19).await;
    assert_eq!(outcome.values(), Vec::from_iter((0..19).step_by(2)));
    outcome.assert_failed(&[
        (1, "the bolt failed the tuple"),
        (3, "KeyError: 3"),
        (5, "status 4; its last error: out of luck"),
        (7, "`hello`"),
        (9, "has 2"),
        (11, "`n`"),
        (13, "no stream `nowhere`"),
        (15, "explode"),
        (17, "message_timeout"),
    ]);
}

#[tokio::test]
async fn an_emit_with_no_anchor_is_its_tuples_whether_before_the_answer_or_after() {
    let code = r#"
        greet()
        for id, n in tuples():
            emit(n)
            send("fail" if n == 1 else "ack", id=id)
            emit(n + 10)"#;
    let mut step = bolt(code).open().await;
    for _ in 0..2 {
        let outcome = step.process(0..3).await;
        assert_eq!(outcome.made[0], [(Some(0), 0), (Some(0), 10), (Some(2), 2), (Some(2), 12)]);
        outcome.assert_failed(&[(1, "failed")]);
    }
}

#[tokio::test]
async fn an_emit_that_may_be_of_held_tuples_outlives_a_failure() {
    let code = r#"
        greet()
        held = []
        for id, n in tuples():
            held.append(id)
            if n == 1: emit(100); send("ack", id=held[0]); send("fail", id=id)"#;
    assert_eq!(bolt(code).open().await.process(0..2).await.made[0], [(None, 100)]);
}

#[tokio::test]
async fn a_sync_that_nobody_asked_for_loses_no_emit() {
    let code = r#"
        greet()
        for id, n in tuples():
            if n % 2: send("error", msg="odd"); send("sync"); send("fail", id=id)
            else: emit(n); send("ack", id=id)"#;
    assert_eq!(bolt(code).open().await.process(0..6).await.values(), [0, 2, 4]);
}

#[tokio::test]
async fn a_batching_bolt_gets_its_ticks_early_and_may_answer_in_any_order() {
    let code = r#"
        greet()
        held = {}
        def flush() -> None:
            if held: emit(sum(held.values()), anchors=list(held))
            while held: send("ack", id=held.popitem()[0])
        for id, n in tuples(flush): held[id] = n"#;
    let outcome = bolt_with(json!({"tick": "1h"}), code).open().await.process(1..5).await;
    assert_eq!(outcome.made[0], [(Some(1), 10)]);
    outcome.assert_failed(&[]);
}

#[tokio::test]
async fn a_tick_emits_with_no_input_and_a_dead_bolt_is_replaced() {
    let code = "    greet(); list(tuples(lambda: os._exit(1) if first_time('tick') else emit(7)))";
    let mut step = bolt_with(json!({"tick": "1s"}), code).open().await;
    assert_eq!(step.tick().await.made[0], []);
    assert_eq!(step.tick().await.made[0], [(None, 7)]);
}

#[tokio::test]
async fn logs_metrics_and_second_answers_disturb_nothing() {
    let code = r#"
        greet()
        for id, n in tuples():
            send("log", msg="é\nend\n", level=3)
            send("metrics", name="seen", params=2)
            emit(n, anchors=[id])
            send("ack", id=int(id)); send("fail", id=id); send("ack", id="other")"#;
    let mut step = bolt(code).open().await;
    assert_eq!(step.process(0..3).await.values(), [0, 1, 2]);
    assert_eq!(step.cx.metrics.named("seen").get(), 6);
}

#[tokio::test]
async fn a_program_that_is_no_bolt_ends_the_run_before_any_record_fails() {
    let mut step = Step::new(json!({"command": ["echo", "usage: a b"], "protocol": "storm"}));
    let error = step.processor.open(&step.cx).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Fatal && error.to_string().contains("usage: a b"), "{error}");
}
