//! The source, the lookup table and `tailrace sql`, over tables that Iceberg's Java library or the sink has written.

mod appends;
mod changes;
mod columns;
mod damage;
mod snapshots;
mod uses;

use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::project::{Project, assert_has, rows};
use crate::running::{Running, kills, pipeline, with};

/// A pipeline from the table in its folder `lake` to `out.jsonl`.
struct Lake(Project);

impl Lake {
    fn new(source: Value) -> Self {
        let lake = Self(Project::new(""));
        lake.read_with(source);
        lake
    }

    /// One whose table Java has created with the columns of [`orders`], or `None` if the test is to be skipped.
    fn of_orders(table: Value, source: Value) -> Option<Self> {
        tailrace_servers::variable("iceberg-rest", "ICEBERG_CLASSPATH")?;
        let lake = Self::new(source);
        lake.java(with(json!({"create": {"id": "int", "region": "string", "status": "string"}}), table));
        Some(lake)
    }

    fn read_with(&self, source: Value) {
        let source = with(json!({"type": "iceberg", "path": "lake"}), source);
        self.0.write("p.yaml", pipeline(source, json!({"type": "file", "path": "out.jsonl"})).read("p.yaml"));
    }

    /// Has `OtherWriter.java` change the table, and gives its current snapshot.
    #[track_caller]
    fn java(&self, request: Value) -> i64 {
        // One process serves all tests, since it takes seconds to start. It ends with its input.
        static WRITER: Mutex<Option<Child>> = Mutex::new(None);
        let mut answer = String::new();
        {
            let mut writer = WRITER.lock().unwrap();
            let writer = writer.get_or_insert_with(|| {
                let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tailrace/iceberg/reading/OtherWriter.java");
                let mut java = Command::new("java");
                java.args(["-XX:TieredStopAtLevel=1", "-Xmx512m", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]);
                java.args(["-cp", &std::env::var("ICEBERG_CLASSPATH").unwrap(), program]);
                java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
            });
            let request = with(request, json!({"path": self.0.path("lake")}));
            writer.stdin.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).unwrap();
            BufReader::new(writer.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
        }
        serde_json::from_str::<Value>(&answer).unwrap()["snapshot"].as_i64().expect(&answer)
    }

    #[track_caller]
    fn append(&self, ids: Range<i64>) -> i64 {
        self.java(json!({"append": orders(ids, "new")}))
    }

    /// Has the sink write these orders to the table. `sink` has further options.
    #[track_caller]
    fn write(&self, orders: &[Value], sink: Value) {
        let mut file = std::fs::File::options().create(true).append(true).open(self.0.path("in.jsonl")).unwrap();
        file.write_all(String::from_iter(orders.iter().map(|order| format!("{order}\n"))).as_bytes()).unwrap();
        let schema = json!({"id": "bigint not null", "region": "text", "status": "text"});
        let source = json!({"type": "file", "path": "in.jsonl", "schema": schema});
        let sink = with(json!({"type": "iceberg", "input": "in", "path": "lake"}), sink);
        self.0.write("writer.yaml", json!({"sources": {"in": source}, "sinks": {"out": sink}}).to_string());
        self.0.exits(0, "run writer.yaml");
    }

    /// Runs the pipeline to its end, and gives all rows that its sink has.
    #[track_caller]
    fn run(&self) -> Vec<Value> {
        self.0.exits(0, "run p.yaml");
        self.output()
    }

    fn output(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.0.path("out.jsonl")).unwrap_or_default();
        by_id(rows(&text[..text.rfind('\n').map_or(0, |end| end + 1)]))
    }

    #[track_caller]
    fn fails(&self, words: &[&str]) {
        assert_has(&self.0.exits(1, "run p.yaml").stderr, words);
    }

    #[track_caller]
    fn query(&self, query: &str) -> Vec<Value> {
        let output = self.0.command("sql").arg(query).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        by_id(rows(str::from_utf8(&output.stdout).unwrap()))
    }

    /// The table's current rows.
    #[track_caller]
    fn all(&self) -> Vec<Value> {
        self.query("select * from 'lake'")
    }

    /// The files in a folder of the table whose names hold `part`.
    fn files(&self, folder: &str, part: &str) -> Vec<PathBuf> {
        let files = self.0.path("lake").join(folder).read_dir().unwrap().map(Result::unwrap);
        let is_wanted = |name: &str| name.contains(part) && !name.starts_with('.');
        files.filter(|file| is_wanted(file.file_name().to_str().unwrap())).map(|file| file.path()).collect()
    }
}

fn orders(ids: impl IntoIterator<Item = i64>, status: &str) -> Vec<Value> {
    let region = |id: i64| [Some("eu"), Some("us"), None][id as usize % 3];
    ids.into_iter().map(|id| json!({"id": id, "region": region(id), "status": status})).collect()
}

fn by_id(mut rows: Vec<Value>) -> Vec<Value> {
    rows.sort_by_key(|row| row["id"].as_i64());
    rows
}

fn ids(rows: &[Value]) -> Vec<i64> {
    rows.iter().map(|row| row["id"].as_i64().unwrap()).collect()
}
