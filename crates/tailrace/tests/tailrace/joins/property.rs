//! Random joins of random rows, out of order and through kills, against two nested loops.
//!
//! `TAILRACE_SEEDS` and `TAILRACE_KILLS` raise the number of pipelines and of the kills of each.

use fastrand::Rng;

use super::*;

const ROWS: i64 = 1500;
pub(super) const MAX_DELAY: i64 = 4;

pub(super) struct Row {
    pub(super) id: i64,
    pub(super) second: i64,
    pub(super) key: (Option<u8>, Option<u8>),
    /// Its file's, at its place.
    pub(super) watermark: i64,
}

impl Row {
    pub(super) fn json(&self) -> Value {
        json!({"id": self.id, "ts": self.second, "k": self.key.0.map(|k| format!("k{k}")), "j": self.key.1})
    }
}

/// Rows in rough order, with a few that are late, some null keys and a hot key.
pub(super) fn stream(chance: &mut Rng) -> Vec<Row> {
    let mut highest = i64::MIN / 2;
    let row = |id| {
        let disorder = if chance.u8(..30) == 0 { 20 } else { MAX_DELAY };
        // They begin before 1970, so that windows are aligned on both sides of zero.
        let (second, watermark) = (id / 5 - 50 - chance.i64(0..=disorder), highest - MAX_DELAY);
        highest = highest.max(second);
        let mut part = |values: u8| (chance.u8(..12) > 0).then(|| chance.u8(..values).saturating_sub(values / 4));
        Row { id, second, key: (part(12), part(2)), watermark }
    };
    (0..ROWS).map(row).collect()
}

#[derive(Clone, Copy)]
enum Bound {
    /// How far after the left's time the right's may be, at least and at most.
    Interval(i64, i64),
    /// Their slide and size.
    Windows(i64, i64),
}

struct Query {
    bound: Bound,
    /// The left is always `a`.
    right: &'static str,
    kind: &'static str,
    key_columns: usize,
    has_condition: bool,
}

impl Query {
    fn random(number: usize, chance: &mut Rng) -> Self {
        let (from, slide) = (chance.i64(-6..=4), chance.i64(1..=4));
        let bound = match number % 3 {
            0 => Bound::Windows(slide, slide + chance.i64(0..=1) * chance.i64(1..=5)),
            _ => Bound::Interval(from, from + chance.i64(0..=5)),
        };
        let right = if chance.u8(..5) == 0 { "a" } else { "b" };
        let key_columns = [0, 1, 1, 2, 2][chance.usize(..5)];
        let kind = ["left", "inner", "right", "full"][number % 4];
        Self { bound, right, kind, key_columns, has_condition: chance.bool() }
    }

    fn sql(&self) -> String {
        let seconds = |count: i64| format!("interval '{count} seconds'");
        let side = |name: &str| match self.bound {
            Bound::Interval(..) => name.to_owned(),
            Bound::Windows(slide, size) => format!("hop({name}, ts, {}, {})", seconds(slide), seconds(size)),
        };
        let mut on = ["l.k = r.k", "r.j = l.j"].map(str::to_owned)[..self.key_columns].to_vec();
        on.push(match self.bound {
            Bound::Interval(from, to) => format!("r.ts between l.ts + {} and l.ts - {}", seconds(from), seconds(-to)),
            Bound::Windows(..) => "l.window_start = r.window_start".to_owned(),
        });
        on.extend(self.has_condition.then(|| "(l.id + r.id) % 3 = 0".to_owned()));
        let (kind, left, right) = (self.kind, side("a"), side(self.right));
        format!("select l.id as x, r.id as y from {left} l {kind} join {right} r on {}", on.join(" and "))
    }

    /// The starts of a row's windows, or its time; nothing if it is late.
    fn times(&self, row: &Row) -> Vec<i64> {
        match self.bound {
            Bound::Interval(..) => Vec::from_iter((row.second >= row.watermark).then_some(row.second)),
            Bound::Windows(slide, size) => {
                let starts = Vec::from_iter((row.second - size + 1..=row.second).filter(|start| start % slide == 0));
                if starts[0] + size <= row.watermark { Vec::new() } else { starts }
            }
        }
    }

    fn pairs(&self, left: &[Row], right: &[Row]) -> Vec<String> {
        let [left, right] = [left, right].map(|rows| {
            Vec::from_iter(rows.iter().flat_map(|row| self.times(row).into_iter().map(move |time| (time, row))))
        });
        let (from, to) = if let Bound::Interval(from, to) = self.bound { (from, to) } else { (0, 0) };
        let (mut pairs, mut is_matched) = (Vec::new(), vec![false; right.len()]);
        for (time, l) in left {
            let before = pairs.len();
            for (index, (_, r)) in
                right.iter().enumerate().filter(|(_, (other, _))| time + from <= *other && *other <= time + to)
            {
                let equal = [(l.key.0, r.key.0), (l.key.1, r.key.1)].map(|(one, other)| one.is_some() && one == other);
                if !equal[..self.key_columns].contains(&false) && (!self.has_condition || (l.id + r.id) % 3 == 0) {
                    pairs.push(json!([l.id, r.id]).to_string());
                    is_matched[index] = true;
                }
            }
            pairs.extend(
                (matches!(self.kind, "left" | "full") && pairs.len() == before)
                    .then(|| json!([l.id, null]).to_string()),
            );
        }
        let unmatched =
            right.iter().zip(is_matched).filter(|(_, is_matched)| !is_matched && matches!(self.kind, "right" | "full"));
        pairs.extend(unmatched.map(|((_, r), _)| json!([null, r.id]).to_string()));
        pairs.sort();
        pairs
    }
}

/// Runs a pipeline with the sources `a` and `b` to its end.
pub(super) fn run_through_kills(project: &Project, kills: u64, chance: &mut Rng) {
    for _ in 0..kills {
        // Either side may be the one that is ahead.
        let [one, other] = [(); 2].map(|()| chance.u64(300..=1500) / kills + 1);
        let rates = format!("--option sources.a.max_rate={one} --option sources.b.max_rate={other}");
        let (resources, goal) = (random_resources(chance), generation(project) + chance.u64(4..=10));
        let mut run = Running::start(project, &format!("run p.yaml {resources} {rates}"));
        // A slow machine may get to the end first, and the result must hold all the same.
        run.until(|| generation(project) >= goal || project.read("stderr").contains("finished after"));
        std::thread::sleep(Duration::from_millis(chance.u64(..50)));
    }
    project.exits(0, &format!("run p.yaml {}", random_resources(chance)));
}

fn holds_for(seed: u64, kills: u64) {
    let mut chance = Rng::with_seed(seed);
    let (a, b) = (stream(&mut chance), stream(&mut chance));
    let queries = Vec::from_iter(
        (0..6).map(|number| (format!("q{number}"), Query::random(number + 6 * seed as usize, &mut chance))),
    );
    let sources = json!({"a": timed("a", MAX_DELAY), "b": timed("b", MAX_DELAY)});
    let mut file = json!({"state": "state", "checkpoint": {"interval": "50ms"}, "sources": sources});
    for (name, query) in &queries {
        file["processors"][name] = json!({"type": "sql", "query": query.sql()});
        file["sinks"][format!("{name}-out")] = json!({"type": "file", "input": name, "path": format!("{name}.jsonl")});
    }
    let project = Project::new(file.to_string());
    for (name, rows) in [("a.jsonl", &a), ("b.jsonl", &b)] {
        project.write(name, lines(rows.iter().map(Row::json)));
    }

    run_through_kills(&project, kills, &mut chance);

    let letters = dead_letters(&project);
    assert!(letters.iter().all(|letter| letter["error"].as_str().unwrap().starts_with("late")), "{letters:?}");
    for (name, query) in &queries {
        let case = format!("seed {seed}: {}", query.sql());
        let (found, expected) = (written(&project, name), query.pairs(&a, if query.right == "a" { &a } else { &b }));
        assert!(!expected.is_empty() && found == expected, "{case}: {} rows for {}", found.len(), expected.len());
        let read = a.iter().chain(b.iter().filter(|_| query.right == "b"));
        let late = read.filter(|row| query.times(row).is_empty()).count();
        assert_eq!(letters.iter().filter(|letter| letter["operator"] == **name).count(), late, "{case}");
    }
}

#[test]
fn joins_of_streams_equal_a_batch_join_through_disorder_and_kills() {
    (0..count("TAILRACE_SEEDS", 3)).for_each(|seed| holds_for(seed, count("TAILRACE_KILLS", 3)));
}
