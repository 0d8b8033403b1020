//! A table of the database `default`, as the Hive metastore's own Java client sees it.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};

use serde_json::{Value, json};

/// All tests share one Java process, which ends when its input does.
static CLIENT: Mutex<Option<Child>> = Mutex::new(None);

/// The name of a table that no other test uses.
#[derive(Clone)]
pub struct Table {
    /// The metastore's address.
    pub metastore: String,
    /// The table's name, with no database.
    pub name: String,
    classpath: String,
}

impl Table {
    /// One in the shared metastore, or `None` if the test is to be skipped.
    #[track_caller]
    pub fn shared() -> Option<Self> {
        Some(Self::new(crate::variable("hive", "HIVE_METASTORE")?, crate::variable("hive", "HIVE_CLASSPATH")?))
    }

    /// One in a test's own metastore.
    pub fn on(server: &crate::Server) -> Self {
        Self::new(server.variable("HIVE_METASTORE").into(), server.variable("HIVE_CLASSPATH").into())
    }

    fn new(metastore: String, classpath: String) -> Self {
        Self { metastore, name: format!("t_{:016x}", fastrand::u64(..)), classpath }
    }

    /// Its `kind`, `location`, `columns`, `keys`, `parameters` and `partitions` by name; null if there is no such table.
    #[track_caller]
    pub fn read(&self) -> Value {
        self.ask("read", json!({}))
    }

    /// The files that Hive would read, each with the values of its partition.
    #[track_caller]
    pub fn files(&self) -> Vec<(Vec<String>, PathBuf)> {
        let table = self.read();
        let places = match table["partitions"].as_object() {
            None => Vec::new(),
            Some(_) if table["keys"] == json!([]) => vec![&table],
            Some(partitions) => partitions.values().collect(),
        };
        let mut files = Vec::new();
        for place in places {
            let values: Vec<String> = serde_json::from_value(place["values"].clone()).unwrap_or_default();
            let folder = place["location"].as_str().and_then(|at| at.strip_prefix("file:")).expect("a local folder");
            let entries = Path::new(folder).read_dir().expect("the folder exists").flatten();
            let shown = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_']));
            files.extend(shown.map(|entry| (values.clone(), entry.path())));
        }
        files
    }

    /// Makes one of the requests that `Client.java` knows.
    #[track_caller]
    pub fn ask(&self, action: &str, mut request: Value) -> Value {
        (request["do"], request["metastore"], request["table"]) =
            (json!(action), json!(self.metastore), json!(self.name));
        let mut client = CLIENT.lock().unwrap_or_else(PoisonError::into_inner);
        let client = client.get_or_insert_with(|| self.start_client());
        writeln!(client.stdin.as_mut().expect("a pipe"), "{request}").expect("the Java client is running");
        let mut line = String::new();
        BufReader::new(client.stdout.as_mut().expect("a pipe")).read_line(&mut line).expect("a line of text");
        let answer: Value = serde_json::from_str(&line).expect("the Java client answers");
        assert!(answer["error"].is_null(), "{request}: {}", answer["error"]);
        answer
    }

    fn start_client(&self) -> Child {
        Command::new("java")
            .args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", &self.classpath])
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/src/hive/Client.java"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .expect("java can be run")
    }
}
