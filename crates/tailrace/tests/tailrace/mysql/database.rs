//! A database of a test's own.

use std::sync::Arc;

use futures::executor::block_on;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder, Row};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Mutex;

/// A connection that needs no runtime of its caller.
pub struct Session(Arc<Mutex<Conn>>, Option<Runtime>);

impl Session {
    #[track_caller]
    pub fn new(url: &str) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let connection = block_on(runtime.spawn(Conn::new(OptsBuilder::from_opts(url).prefer_socket(false))));
        let session = Self(Arc::new(Mutex::new(connection.unwrap().unwrap())), Some(runtime));
        session.run("set names utf8mb4, cte_max_recursion_depth = 1000000, sql_mode = 'STRICT_ALL_TABLES'");
        session
    }

    /// The rows of the last statement, with `|` between their values.
    pub fn try_run(&self, statements: &str) -> mysql_async::Result<Vec<String>> {
        let text = |value: mysql_async::Value| match value {
            mysql_async::Value::Bytes(bytes) => {
                String::from_utf8(bytes).unwrap_or_else(|it| format!("{:x?}", it.as_bytes()))
            }
            _ => "null".to_owned(),
        };
        let (connection, statements) = (self.0.clone(), statements.to_owned());
        let running = self.1.as_ref().unwrap().spawn(async move {
            let (mut connection, mut lines) = (connection.lock().await, Vec::new());
            for statement in statements.split(";\n").flat_map(|line| line.split("; ")).filter(|it| !it.is_empty()) {
                let line = |row: Row| Vec::from_iter(row.unwrap().into_iter().map(text)).join("|");
                lines = connection.query_map(statement, line).await?;
            }
            Ok(lines)
        });
        block_on(running).unwrap()
    }

    #[track_caller]
    pub fn run(&self, statements: &str) -> Vec<String> {
        self.try_run(statements).unwrap_or_else(|error| panic!("{error}, in: {statements}"))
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
    /// The database that a copy of it goes to.
    pub copy: String,
    pub url: String,
    session: Session,
}

impl Database {
    /// A new one on the server that all tests share, or `None` if the test is to be skipped.
    #[track_caller]
    pub fn new(statements: &str) -> Option<Self> {
        Some(Self::at(&tailrace_servers::variable("mysql", "MYSQL_URL")?, statements))
    }

    #[track_caller]
    pub fn at(server_url: &str, statements: &str) -> Self {
        let (name, session) = (format!("test_{:016x}", fastrand::u64(..)), Session::new(server_url));
        session.run(&format!("create database {name} collate utf8mb4_0900_ai_ci; use {name}; {statements}"));
        let url = format!("{}/{name}", server_url.rsplit_once('/').unwrap().0);
        Self { copy: format!("{name}_copy"), name, url, session }
    }

    pub fn reconnect(&mut self) {
        self.session = Session::new(&self.url);
    }

    /// An operator on the table `t`, with these options on top.
    pub fn operator(&self, options: Value) -> Value {
        super::with(json!({"type": "mysql", "url": self.url, "table": "t"}), options)
    }

    /// Each column of a table in its copy, as its name, its type and whether it may be null.
    pub fn copied_columns(&self, table: &str) -> Vec<String> {
        self.columns(&self.copy, table)
    }

    pub fn columns(&self, database: &str, table: &str) -> Vec<String> {
        self.run(&format!(
            "select column_name, column_type, is_nullable from information_schema.columns \
             where table_schema = '{database}' and table_name = '{table}' order by ordinal_position"
        ))
    }

    /// The first table whose rows are not those of its copy, as the server prints both.
    pub fn difference(&self) -> Option<String> {
        self.run("show tables").into_iter().find_map(|table| {
            // A float is printed with only six digits.
            let value = |column: &String| match column.split('|').collect::<Vec<_>>()[..] {
                [name, "float", _] => format!("cast(`{}` as double)", name.replace('`', "``")),
                [name, ..] => format!("`{}`", name.replace('`', "``")),
                [] => unreachable!(),
            };
            let values =
                Vec::from_iter(self.columns(&self.name, &table.replace('\'', "''")).iter().map(value)).join(", ");
            let [own, copied] = [&self.name, &self.copy].map(|database| {
                let rows = self.try_run(&format!("select {values} from {database}.`{}`", table.replace('`', "``")));
                let mut rows = rows.unwrap_or_else(|error| vec![error.to_string()]);
                rows.sort();
                rows
            });
            let at = (0..own.len().max(copied.len())).find(|at| own.get(*at) != copied.get(*at))?;
            Some(format!("`{table}` has {:?} where its copy has {:?}", own.get(at), copied.get(at)))
        })
    }

    /// The URL of a new user who has these rights: on every database, and on this one.
    pub fn url_of_user(&self, global: &str, own: &str) -> String {
        let name = &self.name;
        self.run(&format!(
            "drop user if exists {name}; create user {name} identified by 'plain'; grant {global} on *.* to {name}; \
             grant {own} on {name}.* to {name}"
        ));
        format!("mysql://{name}:plain@{}", self.url.split_once('@').unwrap().1)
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
        let Self { name, copy, .. } = &*self;
        drop(
            self.try_run(&format!("drop database {name}; drop database if exists {copy}; drop user if exists {name}")),
        );
    }
}
