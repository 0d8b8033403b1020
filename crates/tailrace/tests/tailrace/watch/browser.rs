//! The live page in headless Chromium: the one that `CHROMIUM` names, or `chromium` on the `PATH`.

use std::process::Command;

use super::*;

/// The page's elements after it has run for a while, or `None` if the test is to be skipped.
fn rendered(run: &Watched) -> Option<String> {
    const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                         --disable-component-update --disable-sync --no-proxy-server --enable-logging=stderr \
                         --virtual-time-budget=2500 --dump-dom";
    let mut chromium = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    chromium.args(FLAGS.split(' ')).arg(format!("--user-data-dir={}", run.project.path("profile").display()));
    chromium.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    // SAFETY: it takes no argument and cannot fail.
    if unsafe { libc::geteuid() } == 0 {
        chromium.arg("--no-sandbox");
    }
    let Ok(output) = chromium.arg(format!("http://{}/", run.address)).output() else {
        tailrace_servers::skip("chromium is not installed");
        return None;
    };
    // A script's error and a refusal by the content security policy both go to the console.
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !log.contains(":CONSOLE"), "{log}");
    Some(String::from_utf8(output.stdout).unwrap())
}

#[test]
fn it_draws_the_graph_and_marks_the_bottleneck() {
    let run = Watched::start(CLOGGED);
    run.shows("/status.json", |status| status["run"]["bottleneck"] == "clogged");
    let Some(page) = rendered(&run) else { return };
    let cards = [r#""card source" data-name="src""#, r#""card sink bottleneck" data-name="clogged""#];
    assert_has(&page, &[cards[0], cards[1], "From src to double", "the sources are waiting for clogged"]);
    assert_eq!(page.matches(r#"<path class="edge"#).count(), 3);
    assert!(!page.contains("NaN") && !page.contains("undefined"), "{page}");
}

#[test]
fn a_records_text_is_shown_as_text() {
    let mut run = Watched::start(DIVIDING);
    run.feed("{\"n\": 1}\n{\"n\": \"<em>one</em>\"}\n<script>document.title = 'ran'</script>\n");
    run.shows("/status.json", |status| status["deadLetters"][0]["position"] == "stdin:3");
    let Some(page) = rendered(&run) else { return };
    assert_has(
        &page,
        &["<title>p · tailrace</title>", "&lt;script&gt;document.title", "&lt;em&gt;one", "2 in this run"],
    );
    assert!(!page.contains("<em>") && !page.contains("<script>"), "{page}");
}
