//! A database of a test's own.

use futures::executor::block_on;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

/// A connection that needs no runtime of its caller.
pub struct Session(Client, Option<Runtime>);

impl Session {
    #[track_caller]
    pub fn new(url: &str) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let url = url.to_owned();
        let (client, socket) =
            block_on(runtime.spawn(async move { tokio_postgres::connect(&url, NoTls).await })).unwrap().unwrap();
        runtime.spawn(socket);
        Self(client, Some(runtime))
    }

    /// Each row's values, with `|` between them.
    #[track_caller]
    pub fn run(&self, statements: &str) -> Vec<String> {
        let line = |message| match message {
            SimpleQueryMessage::Row(row) => {
                Some(Vec::from_iter((0..row.len()).map(|at| row.get(at).unwrap_or("null"))).join("|"))
            }
            _ => None,
        };
        block_on(self.0.simple_query(statements)).unwrap().into_iter().filter_map(line).collect()
    }

    #[track_caller]
    pub fn number(&self, query: &str) -> i64 {
        self.run(query)[0].parse().unwrap()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.1.take().unwrap().shutdown_background();
    }
}

pub struct Database {
    pub name: String,
    pub url: String,
    /// That of the shared server, from which it is dropped in the end.
    shared_url: Option<String>,
    session: Session,
}

impl Database {
    /// A new one on the server that all tests share, or `None` if the test is to be skipped.
    #[track_caller]
    pub fn new(statements: &str) -> Option<Self> {
        let shared_url = tailrace_servers::variable("postgres", "POSTGRES_URL")?;
        let name = format!("test_{:016x}", fastrand::u64(..));
        Session::new(&shared_url).run(&format!("create database {name}"));
        let url = format!("{}/{name}", shared_url.rsplit_once('/').unwrap().0);
        let database = Self { name, session: Session::new(&url), url, shared_url: Some(shared_url) };
        database.run(statements);
        Some(database)
    }

    /// That of a test's own server.
    pub fn of(server: &tailrace_servers::Server) -> Self {
        let url = server.variable("POSTGRES_URL").to_owned();
        Self { name: "postgres".into(), session: Session::new(&url), url, shared_url: None }
    }

    /// An operator on the table `t`, with these options on top.
    pub fn operator(&self, options: Value) -> Value {
        super::with(json!({"type": "postgres", "url": self.url, "table": "t"}), options)
    }

    pub fn has(&self, table: &str) -> bool {
        self.run(&format!("select to_regclass('{table}') is not null")) == ["t"]
    }

    /// The rows of `t`, which may be missing.
    pub fn count(&self) -> i64 {
        if self.has("t") { self.number("select count(*) from t") } else { 0 }
    }

    /// Writes a file in the data folder of a test's own server, as the user that the server runs as.
    pub fn write_file(&self, name: &str, content: &str) {
        let object = self.number(&format!("select lo_from_bytea(0, '{content}')"));
        self.run(&format!("select lo_export({object}, '{name}')"));
    }

    /// The URL of a role that is no superuser, and that all tests share.
    pub fn url_of_plain_role(&self) -> String {
        self.run(
            "do $$ begin create role plain login replication password 'plain'; \
             exception when duplicate_object or unique_violation then null; end $$",
        );
        self.run(&format!("grant all on database {} to plain; grant all on schema public to plain", self.name));
        format!("postgres://plain:plain@{}", self.url.split_once('@').unwrap().1)
    }

    /// What the server knows of its slots.
    pub fn slots(&self, what: &str) -> Vec<String> {
        self.run(&format!("select {what} from pg_replication_slots where database = current_database()"))
    }
}

impl std::ops::Deref for Database {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let Some(url) = &self.shared_url else { return };
        // Its slots go with it, once the server has seen that their readers are gone.
        super::eventually("no slot is in use", || self.slots("active").iter().all(|is_active| is_active == "f"));
        Session::new(url).run(&format!("drop database {} with (force)", self.name));
    }
}
