//! `dead-letters replay` and `discard` beside a running pipeline.

use super::*;

const LINES: &str = "{\"n\":1}\n{\"n\":-2}\nhopeless\n{\"n\":-3}\n";

fn requests(project: &Project) -> usize {
    project.path("state/requests").read_dir().map_or(0, Iterator::count)
}

#[test]
fn a_running_pipeline_replays_and_discards_and_the_command_reports_as_it_does_alone() {
    let project = fixed_after(LINES);
    // What fails in a replay stays, although the pipeline would skip it as a new record.
    project.write("p.yaml", fixed().replace("then: dead_letter", "then: skip"));
    let before = dead(&project, "id");
    let mut run = running(&project, project.command("run p.yaml"), 4);

    let said = project.exits(0, "dead-letters replay p.yaml").stderr;
    assert_has(&said, &["running pipeline", "2 of 3 dead letters passed", "1 did not"]);
    assert_eq!(written(&project), [1, 4, 2, 3]);
    let left = dead_letters(&project);
    assert_eq!((left.len(), &left[0]["id"], &left[0]["attempts"]), (1, &json!(before[1]), &json!(2)));

    assert_has(&project.exits(0, "dead-letters discard p.yaml --operator step").stderr, &["no dead letter meets"]);
    assert_has(&project.exits(0, "dead-letters discard p.yaml --all").stderr, &["discarded 1 of 1"]);
    assert_has(&project.exits(0, "dead-letters replay p.yaml").stderr, &["there are no dead letters"]);
    append(&project, "in.log", &numbered(5..6));
    run.until("it goes on", || written(&project) == [1, 4, 2, 3, 5]);
    run.stop();
    assert_eq!(requests(&project), 0);
}

#[test]
fn a_replay_is_refused_if_the_file_is_not_the_one_that_runs() {
    let project = fixed_after(LINES);
    let run = running(&project, project.command("run p.yaml"), 4);
    project.write("p.yaml", fixed().replace("abs(n)", "-n"));
    assert_has(&project.exits(2, "dead-letters replay p.yaml").stderr, &["differs", "`processors.step`", "Restart"]);
    assert_has(&project.exits(0, "dead-letters discard p.yaml --operator src").stderr, &["discarded 1 of 1"]);
    project.write("p.yaml", fixed().replace("20ms", "1s") + "# A comment is no difference.\n");
    assert_has(&project.exits(0, "dead-letters replay p.yaml").stderr, &["2 of 2 dead letters passed"]);
    run.stop();
}

#[test]
fn two_commands_at_once_deliver_each_letter_once() {
    let project = fixed_after(LINES);
    let mut run = running(&project, project.command("run p.yaml"), 4);
    run.signal(libc::SIGSTOP);
    let commands = [(); 2].map(|()| Beside::start(&project, "dead-letters replay p.yaml --operator step"));
    eventually("both have asked", || requests(&project) == 2);
    run.signal(libc::SIGCONT);
    assert_has(&commands.map(Beside::said).concat(), &["2 of 2 dead letters passed", "no dead letter meets"]);
    run.stop();
    assert_eq!(written(&project), [1, 4, 2, 3]);
}

#[test]
fn a_signal_withdraws_a_request_and_a_killed_command_leaves_one_that_spares_later_letters() {
    let project = fixed_after(LINES);
    let mut run = running(&project, project.command("run p.yaml"), 4);
    run.signal(libc::SIGSTOP);
    let interrupted = Beside::start(&project, "dead-letters discard p.yaml --all");
    eventually("it has asked", || requests(&project) == 1);
    // SAFETY: the child has not been reaped, so the id is still its own.
    unsafe { libc::kill(interrupted.0.id() as i32, libc::SIGINT) };
    assert_has(&interrupted.said(), &["stopped before"]);

    let killed = Beside::start(&project, "dead-letters discard p.yaml --operator src");
    eventually("it has asked", || requests(&project) == 1);
    drop((killed, run));
    // The request is out of sight until a later letter exists, as if it had waited behind another.
    std::fs::rename(project.path("state/requests"), project.path("aside")).unwrap();
    append(&project, "in.log", "later\n");
    let mut run = running(&project, project.command("run p.yaml"), 5);
    std::fs::rename(project.path("aside"), project.path("state/requests")).unwrap();
    run.says("discarding dead letters");
    // This one is served after it.
    assert_has(&project.exits(0, "dead-letters replay p.yaml --operator step").stderr, &["2 of 2"]);
    run.stop();
    assert_eq!(dead(&project, "payload"), ["later"]);
}

#[test]
fn a_letter_that_a_discard_has_moved_still_goes_when_its_record_is_read_again() {
    let project = fixed_after(LINES);
    std::fs::rename(project.path("in.log"), project.path("aside")).unwrap();
    project.write("other.log", numbered(4..5));
    let mut run = Running::start(&project, "run p.yaml --fresh");
    run.until("it has started over", || written(&project) == [4]);
    assert_has(&project.exits(0, "dead-letters discard p.yaml --operator src").stderr, &["discarded 1 of 1"]);
    std::fs::rename(project.path("aside"), project.path("in.log")).unwrap();
    run.until("the file is read again", || written(&project) == [4, 1, 2, 3]);
    run.stop();
    assert_eq!(dead(&project, "payload"), ["hopeless"]);
}

#[test]
fn a_letter_stays_if_its_processor_has_finished_in_this_run() {
    let project = fixed_after(LINES);
    let live = "sources:\n  live: {type: generate, max_rate: 100}";
    let pipeline = fixed().replace(", follow: true", "").replace("sources:", live);
    project.write("p.yaml", pipeline + "  numbers: {type: blackhole, input: live}\n");
    let mut run = running(&project, project.command("run p.yaml"), 4);
    // The end of the file comes a moment after its last row, and this letter fails again until then.
    run.until("the processor has finished", || {
        project.exits(0, "dead-letters replay p.yaml --operator src").stderr.contains("`step` has finished")
    });
    assert_has(&project.exits(0, "dead-letters replay p.yaml").stderr, &["0 of 3", "while the pipeline is stopped"]);
    run.stop();
    assert_has(&project.exits(0, "dead-letters replay p.yaml").stderr, &["2 of 3"]);
}

#[test]
fn a_replay_during_a_run_delivers_each_record_once_through_kills() {
    let (count, mut chance) = (i64::from(kills()) * 9000, fastrand::Rng::with_seed(8));
    let line = |n: i64| if n % 1000 == 1 { format!("hopeless {n}\n") } else { format!("{{\"n\":-{n}}}\n") };
    let project = fixed_after(&(numbered(0..1) + &String::from_iter((1..=count).map(line))));
    project.write("p.yaml", fixed().replace("20ms", "5ms"));
    let size = || project.path("out.jsonl").metadata().unwrap().len();

    let (mut next, mut interrupted) = (count + 2, 0);
    let mut run = running(&project, project.command("run p.yaml"), count + 1);
    let mut command = Beside::start(&project, "dead-letters replay p.yaml");
    for _ in 0..kills() {
        let goal = size() + chance.u64(1..30_000);
        while size() < goal && !command.has_ended() {
            append(&project, "in.log", &numbered(next..next + 1));
            next += 1;
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        drop(run);
        interrupted += u32::from(!command.has_ended());
        run = Running::start(&project, "run p.yaml");
    }
    let passed = count - count / 1000;
    assert_has(&command.said(), &[&format!("{passed} of {count} dead letters passed")]);
    append(&project, "in.log", &numbered(next..next + 1));
    run.until("it has read its input", || written(&project).contains(&next));
    run.stop();

    assert!(sorted(written(&project)).into_iter().eq((0..=next).filter(|n| n % 1000 != 1 || *n > count)));
    let left = dead(&project, "payload").into_iter().map(|text| text["hopeless ".len()..].parse().unwrap());
    assert!(sorted(left.collect()).into_iter().eq((1..count).step_by(1000)));
    assert!(interrupted > 0, "the replay ended before the first kill");
    println!("{count} dead letters and {} new records through {interrupted} kills", next - count);
}
