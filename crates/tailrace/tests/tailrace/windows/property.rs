//! Random windows over random rows, out of order and through kills, against a plain batch computation.
//!
//! `TAILRACE_SEEDS` and `TAILRACE_KILLS` raise the number of pipelines and of the kills of each.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;

const ROWS: i64 = 6000;
const MAX_DELAY: i64 = 4;

struct Row {
    id: i64,
    second: i64,
    /// It is long, so that state outgrows what stays in memory.
    key: Option<String>,
    value: Option<i64>,
    /// Its file's, at its place.
    watermark: i64,
}

/// Rows in rough order, with a few that are late, some nulls, hot keys and a silence.
fn stream(chance: &mut Rng) -> Vec<Row> {
    let mut highest = i64::MIN / 2;
    let row = |id| {
        let disorder = if chance.u8(..30) == 0 { 25 } else { MAX_DELAY };
        let second = id / 40 - 50 + if id > ROWS / 2 { 30 } else { 0 } - chance.i64(0..=disorder);
        let watermark = highest - MAX_DELAY;
        highest = highest.max(second);
        let keys = if chance.bool() { 8 } else { 2000 };
        let key = (chance.u8(..20) > 0).then(|| format!("{:0>400}", chance.u16(..keys)));
        Row { id, second, key, value: (chance.u8(..10) > 0).then(|| chance.i64(-9..=9)), watermark }
    };
    (0..ROWS).map(row).collect()
}

#[derive(Clone, Copy)]
enum Window {
    Hop {
        slide: i64,
        size: i64,
    },
    Cumulate {
        step: i64,
        size: i64,
    },
    /// On the clocks of Kathmandu, which were five and a half hours ahead of UTC in 1970.
    Local {
        size: i64,
    },
    Session {
        gap: i64,
    },
    Count {
        rows: usize,
    },
}

/// `size` divides a day.
fn local_start(second: i64, size: i64) -> i64 {
    second - (second + 19_800).rem_euclid(size)
}

struct Query {
    window: Window,
    is_keyed: bool,
    /// Whether it gives each group's two highest rows, rather than its totals.
    is_top: bool,
}

impl Query {
    fn random(number: usize, chance: &mut Rng) -> Self {
        let slide = chance.i64(1..=8);
        let window = match number {
            0 => Window::Hop { slide: slide * 10, size: slide * 10 },
            1 => Window::Hop { slide, size: slide + chance.i64(1..=12) },
            2 => Window::Hop { slide, size: slide * chance.i64(9..=20) + chance.i64(0..=1) },
            3 => Window::Session { gap: chance.i64(1..=3) },
            4 => Window::Session { gap: chance.i64(20..=60) },
            5 => Window::Cumulate { step: slide * 3, size: slide * 3 * chance.i64(2..=5) },
            6 => Window::Local { size: [16, 32, 64][chance.usize(..3)] },
            _ => Window::Count { rows: chance.usize(1..=40) },
        };
        // With many slides and many keys, the results alone would take long to compare.
        Self { window, is_keyed: number != 2 && chance.u8(..5) > 0, is_top: chance.u8(..4) == 0 }
    }

    fn sql(&self) -> String {
        let seconds = |count: i64| format!("interval '{count} seconds'");
        let (from, edges) = match self.window {
            Window::Hop { slide, size } => {
                (format!("hop(a, ts, {}, {})", seconds(slide), seconds(size)), "window_start, window_end")
            }
            Window::Cumulate { step, size } => {
                (format!("cumulate(a, ts, {}, {})", seconds(step), seconds(size)), "window_start, window_end")
            }
            Window::Local { size } => {
                (format!("tumble(a, ts, {}, 'Asia/Kathmandu')", seconds(size)), "window_start, window_end")
            }
            Window::Session { gap } => (format!("session(a, ts, {})", seconds(gap)), "window_start, window_end"),
            Window::Count { rows } => (format!("count_window(a, {rows})"), "window_index"),
        };
        let (key, by) = if self.is_keyed { ("cast(k as int)", "k, ") } else { ("null", "") };
        match self.is_top {
            true => format!(
                "select {key}, {edges}, id from {from} \
                 qualify row_number() over (partition by {by}{edges} order by j desc nulls last, id) <= 2"
            ),
            false => format!(
                "select {key}, {edges}, count(*), sum(j), count(distinct j), max(id) from {from} group by {by}{edges}"
            ),
        }
    }

    fn is_late(&self, row: &Row) -> bool {
        match self.window {
            Window::Hop { slide, size } => {
                (row.second + 1..).find(|end| (end - size) % slide == 0) <= Some(row.watermark)
            }
            Window::Cumulate { step, .. } => (row.second.div_euclid(step) + 1) * step <= row.watermark,
            Window::Local { size } => local_start(row.second, size) + size <= row.watermark,
            Window::Session { .. } => row.second < row.watermark,
            Window::Count { .. } => false,
        }
    }

    /// The windows of one key's rows, each with its edges.
    fn windows<'a>(&self, mut rows: Vec<&'a Row>) -> BTreeMap<Vec<i64>, Vec<&'a Row>> {
        match self.window {
            Window::Hop { slide, size } => {
                let mut windows = BTreeMap::<_, Vec<_>>::new();
                for row in rows {
                    for start in (row.second - size + 1..=row.second).filter(|start| start % slide == 0) {
                        windows.entry(vec![start, start + size]).or_default().push(row);
                    }
                }
                windows
            }
            Window::Cumulate { step, size } => {
                let mut windows = BTreeMap::<_, Vec<_>>::new();
                for row in rows {
                    let start = row.second.div_euclid(size) * size;
                    for end in (row.second + 1..=start + size).filter(|end| end % step == 0) {
                        windows.entry(vec![start, end]).or_default().push(row);
                    }
                }
                windows
            }
            Window::Local { size } => {
                let start = |row: &Row| local_start(row.second, size);
                rows.sort_by_key(|row| row.second);
                let runs = rows.chunk_by(|one, next| start(one) == start(next));
                runs.map(|run| (vec![start(run[0]), start(run[0]) + size], run.to_vec())).collect()
            }
            Window::Session { gap } => {
                rows.sort_by_key(|row| row.second);
                let runs = rows.chunk_by(|one, next| next.second < one.second + gap);
                runs.map(|run| (vec![run[0].second, run[run.len() - 1].second + gap], run.to_vec())).collect()
            }
            Window::Count { rows: size } => {
                rows.chunks(size).zip(0..).map(|(rows, index)| (vec![index], rows.to_vec())).collect()
            }
        }
    }

    fn results(&self, rows: &[Row]) -> Vec<String> {
        let (mut by_key, mut results) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for row in rows.iter().filter(|row| !self.is_late(row)) {
            let key = row.key.as_ref().filter(|_| self.is_keyed).map(|key| key.parse::<i64>().unwrap());
            by_key.entry(key).or_default().push(row);
        }
        for (key, rows) in by_key {
            for (edges, mut rows) in self.windows(rows) {
                let mut give = |rest: &[Option<i64>]| {
                    let values = [key].into_iter().chain(edges.iter().copied().map(Some)).chain(rest.iter().copied());
                    results.push(Value::from_iter(values).to_string());
                };
                if self.is_top {
                    rows.sort_by_key(|row| (std::cmp::Reverse(row.value), row.id));
                    rows.iter().take(2).for_each(|row| give(&[Some(row.id)]));
                } else {
                    let values = || rows.iter().filter_map(|row| row.value);
                    let (sum, kinds) = (values().reduce(|sum, value| sum + value), BTreeSet::from_iter(values()).len());
                    give(&[Some(rows.len() as i64), sum, Some(kinds as i64), rows.iter().map(|row| row.id).max()]);
                }
            }
        }
        results.sort();
        results
    }
}

fn holds_for(seed: u64, kills: u64) {
    let mut chance = Rng::with_seed(seed);
    let rows = stream(&mut chance);
    let queries = Vec::from_iter((0..8).map(|number| Query::random(number, &mut chance)));
    let project =
        Project::new(side_by_side(queries.iter().map(Query::sql), json!({"sources": {"a": timed("a", MAX_DELAY)}})));
    project.write(
        "a.jsonl",
        lines(rows.iter().map(|row| json!({"id": row.id, "ts": row.second, "k": row.key, "j": row.value}))),
    );

    for _ in 0..kills {
        let (resources, rate) = (random_resources(&mut chance), chance.u64(4000..=12_000) / kills + 1);
        let arguments = format!("run p.yaml {resources} --option sources.a.max_rate={rate}");
        kill_after(&project, chance.u64(4..=12), &arguments);
    }
    project.exits(0, &format!("run p.yaml {}", random_resources(&mut chance)));

    let letters = dead_letters(&project);
    assert!(letters.iter().all(|letter| letter["error"].as_str().unwrap().starts_with("late")), "{letters:?}");
    for (number, query) in queries.iter().enumerate() {
        let (name, case) = (format!("q{number}"), format!("seed {seed}: {}", query.sql()));
        let (found, expected) = (written(&project, &name), query.results(&rows));
        let first = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        assert!(
            !expected.is_empty() && found == expected,
            "{case}: {} rows for {}, {first:?}",
            found.len(),
            expected.len()
        );
        let late = rows.iter().filter(|row| query.is_late(row)).count();
        assert_eq!(letters.iter().filter(|letter| letter["operator"] == name).count(), late, "{case}");
    }
}

#[test]
fn windows_equal_a_batch_computation_through_disorder_and_kills() {
    (0..count("TAILRACE_SEEDS", 3)).for_each(|seed| holds_for(seed, count("TAILRACE_KILLS", 3)));
}
