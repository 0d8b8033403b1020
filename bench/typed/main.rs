//! Times the `etl` workload in SQL and in typed closures, and one closure against ten.
//!
//! `cargo bench --bench typed -- DATA`, where DATA is a `rows-N` folder that `bench/compare` has made.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tailrace::{AnyError, Configure, Files, Pipeline, Row, Spec, Stream, Timestamp};

const RUNS: usize = 5;

#[derive(Serialize, Deserialize)]
struct Event {
    user_id: String,
    ad_id: String,
    ad_type: String,
    event_type: String,
    event_time: Timestamp,
    price_cents: i64,
}

#[derive(Serialize, Deserialize)]
struct Bid {
    user_id: String,
    ad_id: String,
    ad_type: String,
    event_time: Timestamp,
    bid_cents: i64,
}

fn sql(pipeline: &Pipeline, events: Spec, out: Files) -> Pipeline {
    let schema = json!({
        "user_id": "text", "page_id": "text", "ad_id": "text", "ad_type": "text", "event_type": "text",
        "event_time": "timestamp", "ip_address": "text", "price_cents": "bigint",
    });
    let query = "select user_id, ad_id, upper(ad_type) as ad_type, event_time, price_cents * 2 as bid_cents
                 from input where event_type = 'view'";
    pipeline.source::<Row>(events.option("schema", schema)).sql::<Row>(query).sink(out)
}

fn typed(pipeline: &Pipeline, events: Spec, out: Files) -> Pipeline {
    let bid = |Event { user_id, ad_id, ad_type, event_time, price_cents, .. }| Bid {
        user_id,
        ad_id,
        ad_type: ad_type.to_uppercase(),
        event_time,
        bid_cents: price_cents * 2,
    };
    pipeline.source::<Event>(events).filter(|event| event.event_type == "view").map(bid).sink(out)
}

/// Adds 10 to each price, in so many steps.
fn chained<const STEPS: i64>(pipeline: &Pipeline, events: Spec, out: Files) -> Pipeline {
    let add = |event: Event| Event { price_cents: event.price_cents + black_box(10 / STEPS), ..event };
    (0..STEPS).fold(pipeline.source(events), |events: Stream<Event>, _| events.map(add)).sink(out)
}

type Build = fn(&Pipeline, Spec, Files) -> Pipeline;

/// The rows a second, and the number and the summed hashes of the lines that it wrote.
fn run(build: Build, data: &Path) -> Result<(f64, (u64, u64)), AnyError> {
    let scratch = tempfile::tempdir_in(data)?;
    let events = Files::json(data.join("events/*.jsonl")).named("events");
    let pipeline = build(&Pipeline::new("bench").folder(&scratch), events, Files::json("result/"));
    let started = Instant::now();
    let rows = pipeline.run()?.operators["events"].records_in.get();
    let rate = rows as f64 / started.elapsed().as_secs_f64();

    let (mut lines, mut sum) = (0, 0_u64);
    for file in fs::read_dir(scratch.path().join("result"))? {
        let file = file?;
        if !file.file_name().to_string_lossy().starts_with(['.', '_']) {
            for line in BufReader::new(File::open(file.path())?).lines() {
                let mut hasher = DefaultHasher::new();
                line?.hash(&mut hasher);
                (lines, sum) = (lines + 1, sum.wrapping_add(hasher.finish()));
            }
        }
    }
    Ok((rate, (lines, sum)))
}

/// Runs both in turn, and prints their median rates.
fn compare(data: &Path, pair: [(&str, Build); 2]) -> Result<(), AnyError> {
    let (mut rates, mut digests) = ([Vec::new(), Vec::new()], BTreeMap::new());
    for _ in 0..RUNS {
        for ((name, build), rates) in pair.iter().zip(&mut rates) {
            let (rate, digest) = run(*build, data)?;
            rates.push(rate);
            digests.insert(digest, name);
        }
    }
    if digests.len() > 1 || digests.keys().any(|(lines, _)| *lines == 0) {
        return Err(format!("the results differ, or are empty: {digests:?}").into());
    }
    let [base, other] = rates.map(|mut rates| {
        rates.sort_by(f64::total_cmp);
        rates[RUNS / 2]
    });
    let rates = json!({pair[0].0: base as u64, pair[1].0: other as u64});
    println!("{}", json!({"rows_per_s": rates, "ratio": (other / base * 100.0).round() / 100.0}));
    Ok(())
}

fn main() -> Result<(), AnyError> {
    // Cargo adds `--bench` to the arguments.
    let Some(data) = std::env::args().skip(1).find(|argument| !argument.starts_with("--")) else {
        eprintln!("skipped: name a folder of data that bench/compare has made");
        return Ok(());
    };
    let data = fs::canonicalize(&data).map_err(|error| format!("{data}: {error}"))?;
    compare(&data, [("sql", sql), ("typed", typed)])?;
    compare(&data, [("one_step", chained::<1>), ("ten_steps", chained::<10>)])
}
