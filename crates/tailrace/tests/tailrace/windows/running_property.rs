//! Random running values, tagged sessions and ranks within windows, over rows that are out of order and through kills,
//! against a plain batch computation.
//!
//! `TAILRACE_SEEDS` and `TAILRACE_KILLS` raise the number of pipelines and of the kills of each.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;

const ROWS: i64 = 3000;
const MAX_DELAY: i64 = 4;

struct Row {
    id: i64,
    second: i64,
    key: Option<String>,
    value: Option<i64>,
    /// Its file's, at its place.
    watermark: i64,
}

/// Rows in rough order, with ties, a few that are late, some nulls and hot keys. Values mostly fall, so that a `max`
/// must keep many of them, and now and then one beats them all.
fn stream(chance: &mut Rng) -> Vec<Row> {
    let mut highest = i64::MIN / 2;
    let row = |id| {
        let disorder = if chance.u8(..30) == 0 { 25 } else { MAX_DELAY };
        let second = id / 10 - 50 - chance.i64(0..=disorder);
        let watermark = highest - MAX_DELAY;
        highest = highest.max(second);
        let keys = if chance.u8(..4) > 0 { 2 } else { 200 };
        let key = (chance.u8(..20) > 0).then(|| chance.u8(..keys).to_string());
        let value = if chance.u16(..700) == 0 { chance.i64(0..5000) } else { -second * 10 - id % 10 };
        Row { id, second, key, value: (chance.u8(..10) > 0).then_some(value), watermark }
    };
    (0..ROWS).map(row).collect()
}

#[derive(Clone, Copy)]
enum Query {
    /// With how far before a row its frame starts and ends.
    Frame {
        by_time: bool,
        start: Option<i64>,
        end: i64,
    },
    Neighbours {
        distance: usize,
    },
    First {
        rows: usize,
    },
    Sessions {
        gap: i64,
    },
    Ranks {
        size: i64,
    },
}

impl Query {
    fn random(number: usize, chance: &mut Rng) -> Self {
        let mut frame = |by_time, longest| {
            let end = if chance.bool() { 0 } else { chance.i64(1..=3) };
            Self::Frame { by_time, start: (longest > 0).then(|| end + chance.i64(longest / 2..=longest)), end }
        };
        match number {
            0 => frame(false, 8),
            1 => frame(false, 600),
            2 => frame(true, 60),
            3 => frame(true, 0),
            4 => Self::Neighbours { distance: [1, 2, 400][chance.usize(..3)] },
            5 => Self::First { rows: chance.usize(1..=3) },
            6 => Self::Sessions { gap: chance.i64(1..=12) },
            _ => Self::Ranks { size: chance.i64(5..=40) },
        }
    }

    fn sql(self) -> String {
        let seconds = |count: i64| format!("interval '{count} seconds'");
        let over = |calls: &str, from: &str, window: &str| {
            let calls = Vec::from_iter(calls.split("; ").map(|call| format!("{call} over w"))).join(", ");
            format!("select id, {calls} from {from} window w as (partition by k{window})")
        };
        match self {
            Self::Frame { by_time, start, end } => {
                let length = |count: i64| if by_time { seconds(count) } else { count.to_string() };
                let (unit, start) = (if by_time { "range" } else { "rows" }, start.map_or("unbounded".into(), length));
                let window = format!(" order by ts {unit} between {start} preceding and {} preceding", length(end));
                over(
                    "sum(j); max(j); count(distinct j % 7); first_value(id); last_value(id); nth_value(id, 3)",
                    "a",
                    &window,
                )
            }
            Self::Neighbours { distance: n } => {
                over(&format!("lag(j, {n}); lead(j, {n}, id); lead(j, {n} ignore nulls); rank()"), "a", " order by ts")
            }
            Self::First { rows } => {
                format!("select id from a qualify row_number() over (partition by k order by ts) <= {rows}")
            }
            Self::Sessions { gap } => {
                format!("select id, window_start, window_end from session(a, ts, {}, k)", seconds(gap))
            }
            Self::Ranks { size } => {
                over("rank(); lag(id)", &format!("tumble(a, ts, {})", seconds(size)), ", window_start order by ts")
            }
        }
    }

    fn is_late(self, row: &Row) -> bool {
        match self {
            Self::Ranks { size } => (row.second.div_euclid(size) + 1) * size <= row.watermark,
            _ => row.second < row.watermark,
        }
    }

    /// What follows the id in the result for one of a partition's rows, unless there is none.
    fn values(self, rows: &[&Row], index: usize) -> Option<Vec<Option<i64>>> {
        let (row, id) = (rows[index], |row: Option<&&Row>| row.map(|row| row.id));
        let before = |second: i64| rows.partition_point(|row| row.second < second);
        Some(match self {
            Self::Frame { by_time, start, end } => {
                let place =
                    |back: i64| if by_time { before(row.second - back) } else { (index as i64 - back).max(0) as usize };
                let frame = &rows[start.map_or(0, place)..place(end - 1)];
                let values = || frame.iter().filter_map(|row| row.value);
                let kinds = (-6..=6).filter(|rest| values().any(|value| value % 7 == *rest)).count() as i64;
                let sum = values().reduce(|sum, value| sum + value);
                vec![sum, values().max(), Some(kinds), id(frame.first()), id(frame.last()), id(frame.get(2))]
            }
            Self::Neighbours { distance } => vec![
                index.checked_sub(distance).and_then(|other| rows[other].value),
                rows.get(index + distance).map_or(Some(row.id), |other| other.value),
                rows[index + 1..].iter().filter_map(|row| row.value).nth(distance - 1),
                Some(before(row.second) as i64 + 1),
            ],
            Self::First { rows } => return (index < rows).then(Vec::new),
            Self::Sessions { gap } => {
                let mut sessions = rows.chunk_by(|one, next| next.second < one.second + gap);
                let session = sessions.find(|session| session[session.len() - 1].second >= row.second)?;
                vec![Some(session[0].second), Some(session[session.len() - 1].second + gap)]
            }
            Self::Ranks { size } => {
                let first = before(row.second.div_euclid(size) * size);
                vec![Some((before(row.second) - first) as i64 + 1), id(rows[first..index].last())]
            }
        })
    }

    fn results(self, rows: &[Row]) -> Vec<String> {
        let (mut by_key, mut results) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        rows.iter().filter(|row| !self.is_late(row)).for_each(|row| by_key.entry(&row.key).or_default().push(row));
        for mut rows in by_key.into_values() {
            rows.sort_by_key(|row| (row.second, row.id));
            for (index, row) in rows.iter().enumerate() {
                let values = self.values(&rows, index).map(|values| [Some(row.id)].into_iter().chain(values));
                results.extend(values.map(|values| Value::from_iter(values).to_string()));
            }
        }
        results.into_iter().collect()
    }
}

fn holds_for(seed: u64, kills: u64) {
    let mut chance = Rng::with_seed(seed);
    let rows = stream(&mut chance);
    let queries = Vec::from_iter((0..8).map(|number| Query::random(number, &mut chance)));
    let sources = json!({"sources": {"a": timed("a", MAX_DELAY)}});
    let project = Project::new(side_by_side(queries.iter().map(|query| query.sql()), sources));
    project.write(
        "a.jsonl",
        lines(rows.iter().map(|row| json!({"id": row.id, "ts": row.second, "k": row.key, "j": row.value}))),
    );

    for _ in 0..kills {
        let (resources, rate) = (random_resources(&mut chance), chance.u64(2000..=6000) / kills + 1);
        kill_after(&project, chance.u64(4..=12), &format!("run p.yaml {resources} --option sources.a.max_rate={rate}"));
    }
    project.exits(0, &format!("run p.yaml {}", random_resources(&mut chance)));

    let letters = dead_letters(&project);
    assert!(letters.iter().all(|letter| letter["error"].as_str().unwrap().starts_with("late")), "{letters:?}");
    for (number, query) in queries.iter().enumerate() {
        let (name, case) = (format!("q{number}"), format!("seed {seed}: {}", query.sql()));
        let (found, expected) = (written(&project, &name), query.results(&rows));
        let first = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        let counts = (found.len(), expected.len());
        assert!(!expected.is_empty() && found == expected, "{case}: {counts:?} rows, {first:?}");
        let late = rows.iter().filter(|row| query.is_late(row)).count();
        assert_eq!(letters.iter().filter(|letter| letter["operator"] == name).count(), late, "{case}");
    }
}

#[test]
fn running_values_equal_a_batch_computation_through_disorder_and_kills() {
    (0..count("TAILRACE_SEEDS", 3)).for_each(|seed| holds_for(seed, count("TAILRACE_KILLS", 3)));
}
