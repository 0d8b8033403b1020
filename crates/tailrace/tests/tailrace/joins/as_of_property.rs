//! Random as-of joins of random rows, out of order and through kills, against a search of all versions for each row.

use fastrand::Rng;

use super::property::{MAX_DELAY, Row, run_through_kills, stream};
use super::*;

struct Query {
    /// Whether the right side is the table that an `upsert` makes of `b`.
    is_table: bool,
    is_strict: bool,
    key_columns: usize,
    max_age: Option<i64>,
    has_filter: bool,
}

fn is_delete(row: &Row) -> bool {
    row.id % 7 == 0
}

fn is_late(row: &Row) -> bool {
    row.second < row.watermark
}

impl Query {
    fn random(number: usize, chance: &mut Rng) -> Self {
        let (is_table, max_age) = (number.is_multiple_of(2), chance.bool().then(|| chance.i64(1..=6)));
        let key_columns = if is_table { 1 } else { chance.usize(..3) };
        Self { is_table, is_strict: chance.bool(), key_columns, max_age, has_filter: chance.bool() }
    }

    /// Rows of a stream that tie are told apart by no promised order, so only their time is selected.
    fn sql(&self) -> String {
        let mut on = ["l.k = r.k", "r.j = l.j"].map(str::to_owned)[..self.key_columns].to_vec();
        on.extend(self.max_age.map(|age| format!("r.ts >= l.ts - interval '{age} seconds'")));
        on.extend(self.has_filter.then(|| "r.id % 3 > 0".to_owned()));
        let on = if on.is_empty() { String::new() } else { format!("on {}", on.join(" and ")) };
        let (right, value) =
            if self.is_table { ("t", "r.id") } else { ("b", "cast(extract(epoch from r.ts) as bigint)") };
        let matched = if self.is_strict { "r.ts < l.ts" } else { "l.ts >= r.ts" };
        format!("select l.id as x, {value} as y from a l asof join {right} r match_condition ({matched}) {on}")
    }

    fn version(&self, l: &Row, right: &[Row]) -> Option<i64> {
        let passes = |r: &&Row| !self.has_filter || r.id % 3 > 0;
        let versions = right.iter().filter(|r| {
            let equal = [(l.key.0, r.key.0), (l.key.1, r.key.1)].map(|(one, other)| one.is_some() && one == other);
            let is_before = r.second + i64::from(self.is_strict) <= l.second;
            !is_late(r) && is_before && !equal[..self.key_columns].contains(&false) && (self.is_table || passes(r))
        });
        let newest = versions.max_by_key(|r| (r.second, r.id)).filter(passes);
        let newest = newest.filter(|r| self.max_age.is_none_or(|age| r.second >= l.second - age));
        if self.is_table { newest.filter(|r| !is_delete(r)).map(|r| r.id) } else { newest.map(|r| r.second) }
    }
}

fn holds_for(seed: u64, kills: u64) {
    let mut chance = Rng::with_seed(seed);
    let (a, b) = (stream(&mut chance), stream(&mut chance));
    let queries = Vec::from_iter((0..6).map(|number| (format!("q{number}"), Query::random(number, &mut chance))));
    let mut file = json!({"state": "state", "checkpoint": {"interval": "50ms"}});
    file["sources"] = json!({"a": timed("a", MAX_DELAY), "b": timed("b", MAX_DELAY)});
    file["sources"]["b"]["schema"]["op"] = "text".into();
    file["processors"]["t"] = json!({"type": "upsert", "input": "b", "key": "k", "op": "op"});
    for (name, query) in &queries {
        file["processors"][name] = json!({"type": "sql", "query": query.sql()});
        file["sinks"][format!("{name}-out")] = json!({"type": "file", "input": name, "path": format!("{name}.jsonl")});
    }
    let project = Project::new(file.to_string());
    project.write("a.jsonl", lines(a.iter().map(Row::json)));
    let change = |row: &Row| {
        let mut change = row.json();
        change["op"] = is_delete(row).then_some("delete").into();
        change
    };
    project.write("b.jsonl", lines(b.iter().map(change)));
    run_through_kills(&project, kills, &mut chance);

    let letters = dead_letters(&project);
    for (name, query) in &queries {
        let on_time = a.iter().filter(|row| !is_late(row));
        let mut expected = Vec::from_iter(on_time.map(|row| json!([row.id, query.version(row, &b)]).to_string()));
        expected.sort();
        let (case, found) = (format!("seed {seed}: {}", query.sql()), written(&project, name));
        assert_eq!(found.iter().zip(&expected).find(|(found, expected)| found != expected), None, "{case}");
        assert_eq!(found.len(), expected.len(), "{case}");
        let is_read = |r: &&Row| if query.is_table { r.key.0.is_some() } else { !query.has_filter || r.id % 3 > 0 };
        let late = a.iter().chain(b.iter().filter(is_read)).filter(|row| is_late(row)).count();
        assert_eq!(letters.iter().filter(|letter| letter["operator"] == **name).count(), late, "{case}");
    }
}

#[test]
fn as_of_joins_equal_a_search_of_all_versions_through_disorder_and_kills() {
    (0..count("TAILRACE_SEEDS", 3)).for_each(|seed| holds_for(seed, count("TAILRACE_KILLS", 3)));
}
