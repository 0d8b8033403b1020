//! A VoltDB database, as its own Java client sees it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};

use serde_json::{Value, json};

/// All tests share one Java process, which ends when its input does. So no two change the schema at once.
static CLIENT: Mutex<Option<Child>> = Mutex::new(None);

/// A database, and a name in it that no other test uses.
pub struct Database {
    /// Its address for clients.
    pub servers: String,
    /// For a table, and for the beginnings of other names.
    pub name: String,
    admin: String,
    user: String,
    password: String,
    classpath: String,
}

impl Database {
    /// The shared one, or `None` if the test is to be skipped.
    pub fn shared() -> Option<Self> {
        Self::new(|name| crate::variable("voltdb", name))
    }

    /// A test's own.
    pub fn on(server: &crate::Server) -> Self {
        Self::new(|name| Some(server.variable(name).to_owned())).expect("it has every variable")
    }

    fn new(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        Some(Self {
            servers: variable("VOLTDB_SERVERS")?,
            name: format!("t_{:016x}", fastrand::u64(..)),
            admin: variable("VOLTDB_ADMIN")?,
            user: variable("VOLTDB_USER")?,
            password: variable("VOLTDB_PASSWORD")?,
            classpath: variable("VOLTDB_CLASSPATH")?,
        })
    }

    /// The options that reach it, with `more` on top. `$T` in those is its [`name`](Self::name).
    pub fn options(&self, more: Value) -> Value {
        let mut options = json!({"servers": self.servers, "username": self.user, "password": self.password});
        let more: serde_json::Map<_, _> =
            serde_json::from_str(&more.to_string().replace("$T", &self.name)).expect("a map");
        more.into_iter().for_each(|(key, value)| options[key] = value);
        options
    }

    /// Runs SQL, in which `$T` is its [`name`](Self::name). Gives each row as an array: a timestamp in microseconds,
    /// bytes in hexadecimal, and a float or a decimal as text.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> Vec<Value> {
        self.call("@AdHoc", json!([statements.replace("$T", &self.name)]))
    }

    /// Calls a procedure on the administrator's port, which works while the database is paused.
    #[track_caller]
    pub fn call(&self, procedure: &str, parameters: Value) -> Vec<Value> {
        let Self { admin, user, password, .. } = self;
        let request = json!({"server": admin, "user": user, "password": password, "procedure": procedure, "parameters": parameters});
        let mut client = CLIENT.lock().unwrap_or_else(PoisonError::into_inner);
        let client = client.get_or_insert_with(|| self.start_client());
        writeln!(client.stdin.as_mut().expect("a pipe"), "{request}").expect("the Java client is running");
        let mut line = String::new();
        BufReader::new(client.stdout.as_mut().expect("a pipe")).read_line(&mut line).expect("a line of text");
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("{procedure} {parameters}: {line}"))
    }

    fn start_client(&self) -> Child {
        Command::new("java")
            .args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED"])
            .args(["-cp", &self.classpath, concat!(env!("CARGO_MANIFEST_DIR"), "/src/voltdb/Client.java")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .expect("java can be run")
    }
}
