//! Random patterns over random rows, out of order and through kills, against a search that tries every way.
//!
//! `TAILRACE_SEEDS` and `TAILRACE_KILLS` raise the number of pipelines and of the kills of each.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use fastrand::Rng;

use super::*;

const ROWS: i64 = 2000;
const MAX_DELAY: i64 = 4;
/// The most rows that a quantifier takes, so that trying every way is quick.
const MOST: usize = 5;

struct Row {
    id: i64,
    second: i64,
    key: i64,
    value: i64,
    is_late: bool,
}

fn stream(chance: &mut Rng) -> Vec<Row> {
    let mut highest = i64::MIN / 2;
    let row = |id| {
        let disorder = if chance.u8(..40) == 0 { 25 } else { MAX_DELAY };
        let second = id / 20 - chance.i64(0..=disorder);
        let (is_late, keys) = (second < highest - MAX_DELAY, if chance.bool() { 4 } else { 150 });
        highest = highest.max(second);
        Row { id, second, key: chance.i64(0..keys), value: chance.i64(0..10), is_late }
    };
    (0..ROWS).map(row).collect()
}

/// A variable with its quantifier.
struct Term {
    values: RangeInclusive<i64>,
    /// Whether its value must also differ from that of the match's first row.
    looks_back: bool,
    least: usize,
    most: Option<usize>,
    is_greedy: bool,
}

struct Query {
    terms: Vec<Term>,
    within: Option<i64>,
    overlaps: bool,
    breaks_ties_by_value: bool,
}

impl Term {
    fn fits(&self, row: &Row, first: &Row) -> bool {
        self.values.contains(&row.value) && !(self.looks_back && row.value == first.value)
    }
}

impl Query {
    fn random(chance: &mut Rng) -> Self {
        let count = chance.usize(2..=4);
        let terms = (0..count).map(|place| {
            let (is_last, lowest) = (place == count - 1, chance.i64(0..=2) + if place % 2 == 0 { 0 } else { 4 });
            let least = if place == 0 || is_last { 1 } else { chance.usize(0..=2) };
            let most = if is_last { Some(1) } else { [None, Some(least.max(1)), Some(MOST)][chance.usize(..3)] };
            let (values, looks_back) = (lowest..=lowest + chance.i64(2..=4), place > 0 && chance.u8(..4) == 0);
            Term { values, looks_back, least, most, is_greedy: chance.bool() }
        });
        let terms = terms.collect();
        let within = chance.bool().then(|| chance.i64(2..=30));
        Self { terms, within, overlaps: chance.bool(), breaks_ties_by_value: chance.bool() }
    }

    fn sql(&self) -> String {
        let (mut pattern, mut define) = (Vec::new(), Vec::new());
        for (place, Term { values, looks_back, least, most, is_greedy }) in self.terms.iter().enumerate() {
            let (most, reluctant) =
                (most.map(|it| it.to_string()).unwrap_or_default(), if *is_greedy { "" } else { "?" });
            pattern.push(format!("v{place}{{{least},{most}}}{reluctant}"));
            let back = if *looks_back { " and j <> first(j)" } else { "" };
            define.push(format!("v{place} as j between {} and {}{back}", values.start(), values.end()));
        }
        format!(
            "select cast(k as int), began, ended, total from a match_recognize (partition by k order by ts{} \
             measures first(id) as began, last(id) as ended, sum(j) as total after match skip {} \
             pattern ({}) {} define {})",
            if self.breaks_ties_by_value { ", j desc" } else { "" },
            if self.overlaps { "to next row" } else { "past last row" },
            pattern.join(" "),
            self.within.map(|seconds| format!("within interval '{seconds} seconds'")).unwrap_or_default(),
            define.join(", "),
        )
    }

    /// The fewest rows in which the terms from `place` on complete a match that has `taken` rows. Its next row may fit
    /// none of the `greedy` terms.
    fn shortest(&self, rows: &[&Row], taken: usize, place: usize, greedy: &[&Term]) -> Option<usize> {
        let Some(term) = self.terms.get(place) else { return Some(taken) };
        let is_in_time = |row: &Row| self.within.is_none_or(|within| row.second < rows[0].second + within);
        let mut fitting = rows[taken..].iter().take_while(|row| is_in_time(row) && term.fits(row, rows[0])).count();
        if fitting > 0 && greedy.iter().any(|earlier| earlier.fits(rows[taken], rows[0])) {
            fitting = 0;
        }
        let lengths = (term.least..=fitting.min(term.most.unwrap_or(usize::MAX))).filter_map(|count| {
            let mut greedy = if count == 0 { greedy.to_vec() } else { Vec::new() };
            greedy.extend((term.is_greedy && term.most.is_none_or(|most| most == MOST)).then_some(term));
            self.shortest(rows, taken + count, place + 1, &greedy)
        });
        lengths.min()
    }

    fn matches(&self, rows: &[Row]) -> Vec<String> {
        let (mut by_key, mut matches) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        rows.iter().filter(|row| !row.is_late).for_each(|row| by_key.entry(row.key).or_default().push(row));
        for (key, mut rows) in by_key {
            rows.sort_by_key(|row| (row.second, self.breaks_ties_by_value.then_some(-row.value)));
            let mut rest = &rows[..];
            while !rest.is_empty() {
                let length = self.shortest(rest, 0, 0, &[]);
                if let Some(own) = length.map(|length| &rest[..length]) {
                    let total: i64 = own.iter().map(|row| row.value).sum();
                    matches.push(json!([key, own[0].id, own[own.len() - 1].id, total]).to_string());
                }
                rest = &rest[length.filter(|_| !self.overlaps).unwrap_or(1)..];
            }
        }
        matches.sort();
        matches
    }
}

fn holds_for(seed: u64, kills: u64) {
    let mut chance = Rng::with_seed(seed);
    let rows = stream(&mut chance);
    let queries = Vec::from_iter((0..4).map(|_| Query::random(&mut chance)));
    let project =
        Project::new(side_by_side(queries.iter().map(Query::sql), json!({"sources": {"a": timed("a", MAX_DELAY)}})));
    // A key is long, so that state outgrows what stays in memory.
    let record = |row: &Row| json!({"id": row.id, "ts": row.second, "k": format!("{:0>400}", row.key), "j": row.value});
    project.write("a.jsonl", lines(rows.iter().map(record)));

    for _ in 0..kills {
        let (resources, rate) = (random_resources(&mut chance), chance.u64(1500..=4000) / kills + 1);
        kill_after(&project, chance.u64(4..=12), &format!("run p.yaml {resources} --option sources.a.max_rate={rate}"));
    }
    project.exits(0, &format!("run p.yaml {}", random_resources(&mut chance)));

    let (letters, mut total) = (dead_letters(&project), 0);
    assert!(letters.iter().all(|letter| letter["error"].as_str().unwrap().starts_with("late")), "{letters:?}");
    assert_eq!(letters.len(), queries.len() * rows.iter().filter(|row| row.is_late).count(), "seed {seed}");
    for (number, query) in queries.iter().enumerate() {
        let (found, expected) = (written(&project, &format!("q{number}")), query.matches(&rows));
        let first = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        assert!(found == expected, "seed {seed}: {}: {} for {}, {first:?}", query.sql(), found.len(), expected.len());
        total += found.len();
    }
    assert!(total > 20, "seed {seed} shows little, with {total} matches");
}

#[test]
fn matches_equal_those_of_a_full_search_through_disorder_and_kills() {
    (0..count("TAILRACE_SEEDS", 2)).for_each(|seed| holds_for(seed, count("TAILRACE_KILLS", 3)));
}
