//! The logs of Docker and of Kubernetes.

use super::*;

const AT: &str = "2024-03-04T09:30:00.123456789Z";

fn cri(stream: &str, text: &str, is_partial: bool) -> String {
    format!("{AT} {stream} {} {text}\n", if is_partial { 'P' } else { 'F' })
}

fn docker(stream: &str, text: &str, is_partial: bool) -> String {
    let log = if is_partial { text.to_owned() } else { format!("{text}\n") };
    format!("{}\n", json!({"log": log, "stream": stream, "attrs": {"tag": "shop"}, "time": AT}))
}

#[test]
fn both_forms_give_the_same_rows_with_nanoseconds() {
    for line in [cri, docker] {
        let log = [line("stdout", "pa", true), line("stderr", "oops", false), line("stdout", "id", false)].concat();
        let row = |stream: &str, message: &str| json!({"time": AT, "stream": stream, "message": message});
        assert_eq!(run(&of_log(json!({"format": "container"}), log)), [row("stderr", "oops"), row("stdout", "paid")]);
    }
}

#[test]
fn interleaved_stack_traces_in_parts_are_delivered_once_through_kills_and_every_kind_of_rotation() {
    let options = json!({"format": "container", "multiline": {"start": r"^\d", "timeout": "500ms"}});
    each_record_comes_once(options, "message", |burst| {
        let (line, mut log, mut messages) = ([cri, docker][burst % 2], String::new(), Vec::new());
        // The error is open from the burst's first line to its last, while the other stream's records are committed.
        log += &line("stderr", &format!("{burst} failed"), false);
        log += &line("stderr", " at ", true);
        for n in 0..150 {
            log += &line("stdout", &format!("{burst} "), true);
            log += &line("stdout", &n.to_string(), false);
            log += &line("stdout", " more", false);
            messages.push(format!("{burst} {n}\n more"));
        }
        log += &line("stderr", "pay()", false);
        messages.push(format!("{burst} failed\n at pay()"));
        (log, messages)
    });
}

#[test]
fn a_partial_line_waits_through_a_kill_and_holds_no_other_line_up() {
    let options = json!({"format": "container", "follow": true, "poll_interval": "10ms"});
    let project = of_log(options, cri("stdout", "pa", true) + &cri("stderr", "one", false));
    arrive(&mut start(&project), "message", &["one"]);
    append(&project, "app.log", &(cri("stderr", "two", false) + &cri("stdout", "id", false)));
    let mut run = start(&project);
    arrive(&mut run, "message", &["one", "two", "paid"]);
    run.stop();
}

#[test]
fn a_truncated_log_is_not_mistaken_for_the_lines_after_an_open_record() {
    let options = json!({"format": "container", "follow": true, "poll_interval": "10ms"});
    let project = of_log(options, cri("stdout", "pa", true) + &cri("stderr", "one", false));
    let mut run = start(&project);
    arrive(&mut run, "message", &["one"]);
    run.stop();
    project.write("app.log", ["two", "three", "four"].map(|text| cri("stdout", text, false)).concat());
    arrive(&mut start(&project), "message", &["one", "two", "three", "four"]);
}

#[test]
fn a_record_that_fails_is_kept_with_all_its_parts_and_can_be_replayed() {
    let log =
        [cri("stdout", "1", false), cri("stdout", "t", true), cri("stderr", "2", false), cri("stdout", "wo", false)];
    let project = of_log(json!({"format": "container", "schema": {"message": "int"}}), log.concat());
    assert_eq!(run(&project), [json!({"message": 1}), json!({"message": 2})]);
    assert_eq!(dead(&project, "position"), ["app.log:2"]);
    change(&project, r#""int""#, r#""text""#);
    project.exits(0, "dead-letters replay p.yaml");
    assert_eq!(written(&project)[2..], [json!({"message": "two"})]);
}

#[test]
fn the_example_prints_its_error_with_the_stack_trace() {
    let project = crate::running::example("container-logs");
    let mut run = Running::start(&project, "run pipeline.yaml");
    run.until("the error is printed", || project.read("stdout").ends_with('\n'));
    run.stop();
    let trace = r"declined\n\tat shop.Payments.charge(Payments.java:71)\n\tat shop.Checkout.finish(Checkout.java:28)";
    assert_has(&project.read("stdout"), &["time=2024-03-04T09:30:05.512003184Z pod=pay-7d9f message=", trace]);
    assert!(project.path("out/namespace=shop/day=2024-03-04").is_dir());
}
