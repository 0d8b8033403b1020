//! What a statement in the binlog does to tables.
//!
//! The catalog tells the columns that come of it. So all that is read here is which tables it names, which columns it
//! renames or drops, and whether it may change stored values. In doubt it may.

use tailrace_core::database::TableName;

use super::tokens::{Token, Tokens, tokenize};
use crate::catalog::Case;

/// What `add`, `drop` and `rename` may be followed by, other than a column.
const NOT_COLUMNS: [&str; 10] =
    ["index", "key", "unique", "primary", "foreign", "constraint", "check", "fulltext", "spatial", "partition"];
/// Clauses of `alter table` by which rows come or go.
const MOVING_ROWS: [&str; 6] =
    ["drop partition", "truncate partition", "exchange partition", "repair partition", "discard", "import"];

pub(super) enum Statement {
    Begin,
    Commit,
    Rollback,
    RollbackToSavepoint,
    XaStart(String),
    XaEnded { id: String, is_committed: bool },
    Changes(Effects),
    Other,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Effects(Vec<(Target, Effect)>);

#[derive(Clone, Debug)]
enum Target {
    Table(TableName),
    Database(String),
    All,
}

#[derive(Clone, Debug)]
pub(crate) enum Effect {
    /// It is created, unless it is there.
    Created,
    /// Its indexes, defaults or options change. Its columns and rows stay.
    Defined,
    Altered(Alteration),
    Truncated,
    /// Its rows may have changed in a way that the log does not show.
    Rewritten,
}

/// What an `alter table` does to columns.
#[derive(Clone, Debug, Default)]
pub(crate) struct Alteration {
    /// From one name to another, all at once.
    pub renamed: Vec<(String, String)>,
    pub dropped: Vec<String>,
    /// Some column is defined anew, perhaps with another type.
    pub redefines: bool,
    /// Some new column may have values.
    pub fills: bool,
    /// Rows may come or go, as with a partition.
    pub moves_rows: bool,
}

impl Effects {
    pub fn unknown() -> Self {
        Self(vec![(Target::All, Effect::Rewritten)])
    }

    pub fn on<'a>(&'a self, table: &'a TableName) -> impl Iterator<Item = &'a Effect> {
        let is_on = move |target: &Target| match target {
            Target::Table(name) => name == table,
            Target::Database(name) => *name == table.schema,
            Target::All => true,
        };
        self.0.iter().filter(move |(target, _)| is_on(target)).map(|(_, effect)| effect)
    }

    /// The table that it truncates, if that is what it does.
    pub fn truncated(&self) -> Option<&TableName> {
        let [(Target::Table(name), Effect::Truncated)] = &self.0[..] else { return None };
        Some(name)
    }

    /// The tables that it names.
    pub fn tables(&self) -> impl Iterator<Item = &TableName> {
        self.0.iter().filter_map(|(target, _)| if let Target::Table(name) = target { Some(name) } else { None })
    }

    /// Whether it changes rights, after which other tables may be seen.
    pub fn is_grant(&self) -> bool {
        self.0.is_empty()
    }
}

/// `database` is the session's.
pub(super) fn parse(bytes: &[u8], database: &str, has_escapes: bool, case: Case) -> Statement {
    let text = String::from_utf8_lossy(bytes);
    // The server writes these itself.
    match text.split_once(' ').map_or((&*text, ""), |(verb, rest)| (verb, rest)) {
        ("BEGIN", "") => return Statement::Begin,
        ("COMMIT", "") => return Statement::Commit,
        ("ROLLBACK", "") => return Statement::Rollback,
        ("ROLLBACK", _) => return Statement::RollbackToSavepoint,
        ("XA", rest) => {
            return match rest.split_once(' ') {
                Some(("START", id)) => Statement::XaStart(id.to_owned()),
                Some((verb @ ("COMMIT" | "ROLLBACK"), id)) => {
                    Statement::XaEnded { id: id.to_owned(), is_committed: verb == "COMMIT" }
                }
                _ => Statement::Other,
            };
        }
        _ => {}
    }
    let tokens = tokenize(&text, has_escapes);
    let mut parser = Parser { database, case, effects: Vec::new() };
    match parser.statement(Tokens(&tokens)) {
        Some(true) => Statement::Changes(Effects(parser.effects)),
        Some(false) => Statement::Other,
        None => Statement::Changes(Effects::unknown()),
    }
}

struct Parser<'a> {
    database: &'a str,
    case: Case,
    effects: Vec<(Target, Effect)>,
}

impl Parser<'_> {
    /// Whether it concerns tables, or `None` if it cannot be read.
    fn statement(&mut self, mut tokens: Tokens<'_>) -> Option<bool> {
        let all = tokens;
        if tokens.take("create table") {
            tokens.take("if not exists");
            self.note(&mut tokens, Effect::Created)?;
        } else if tokens.take("alter table") {
            let name = self.table(&mut tokens)?;
            let effect = self.alter(tokens)?;
            self.effects.push((Target::Table(name), effect));
        } else if tokens.take_any(&["truncate table", "truncate"]) {
            self.note(&mut tokens, Effect::Truncated)?;
        } else if tokens.take_any(&["drop table", "drop tables", "rename table", "rename tables", "repair table"]) {
            tokens.take("if exists");
            self.note(&mut tokens, Effect::Rewritten)?;
            while tokens.take_sign(',') || tokens.take("to") {
                self.note(&mut tokens, Effect::Rewritten)?;
            }
        } else if tokens.take_any(&["drop database", "drop schema"]) {
            tokens.take("if exists");
            self.note_database(tokens.name()?);
        } else if tokens.take_any(&["create unique index", "drop index"]) {
            self.note(&mut tokens.after(&["on"]).next()?, Effect::Defined)?;
        } else if tokens.take_any(&["insert", "replace"]) {
            // The session logs statements. Through triggers, one may write any table in the database of its own.
            while tokens.take_any(&["low_priority", "delayed", "high_priority", "ignore", "into"]) {}
            let name = self.table(&mut tokens)?;
            self.note_database(&name.schema);
        } else if tokens.take_any(&["update", "delete", "with", "select", "do", "call"]) {
            self.note_database(self.database);
            for pair in all.0.windows(2).filter(|pair| pair[1] == Token::Sign('.')) {
                Tokens(pair).name().into_iter().for_each(|name| self.note_database(name));
            }
        } else {
            return Some(tokens.take("grant"));
        }
        Some(true)
    }

    fn alter(&mut self, tokens: Tokens<'_>) -> Option<Effect> {
        let (mut alteration, mut has_columns) = (Alteration::default(), false);
        for mut clause in tokens.clauses() {
            let is_of_column = |clause: &mut Tokens<'_>| clause.take("column") || !clause.take_any(&NOT_COLUMNS);
            if clause.take_any(&MOVING_ROWS) {
                alteration.moves_rows = true;
                for mut other in clause.after(&["with table"]) {
                    self.note(&mut other, Effect::Rewritten)?;
                }
            } else if clause.take("add") {
                if is_of_column(&mut clause) {
                    let mut defaults = clause.after(&["default"]);
                    alteration.fills |= defaults.any(|mut value| !value.take("null"))
                        || clause.after(&["not null", "as", "auto_increment", "serial", "primary"]).next().is_some();
                    has_columns = true;
                }
            } else if clause.take("drop") {
                if is_of_column(&mut clause) {
                    alteration.dropped.push(clause.name()?.to_owned());
                    has_columns = true;
                }
            } else if clause.take("rename column") {
                let (old, _, new) = (clause.name()?, clause.take("to"), clause.name()?);
                alteration.renamed.push((old.to_owned(), new.to_owned()));
                has_columns = true;
            } else if clause.take_any(&["change column", "change"]) {
                alteration.renamed.push((clause.name()?.to_owned(), clause.name()?.to_owned()));
                (alteration.redefines, has_columns) = (true, true);
            } else if clause.take_any(&["modify", "convert to"]) {
                (alteration.redefines, has_columns) = (true, true);
            } else if clause.take_any(&["rename index", "rename key"]) {
            } else if clause.take_any(&["rename to", "rename as", "rename"]) {
                alteration.moves_rows = true;
                self.note(&mut clause, Effect::Rewritten)?;
            } else {
                alteration.moves_rows |= clause.after(&["blackhole"]).next().is_some();
            }
        }
        Some(if has_columns || alteration.moves_rows { Effect::Altered(alteration) } else { Effect::Defined })
    }

    /// A name that is not UTF-8 could be that of any table.
    fn table(&self, tokens: &mut Tokens<'_>) -> Option<TableName> {
        let first = tokens.name()?;
        let (schema, table) = if tokens.take_sign('.') { (first, tokens.name()?) } else { (self.database, first) };
        (![schema, table].concat().contains(char::REPLACEMENT_CHARACTER)).then(|| self.case.table(schema, table))
    }

    fn note(&mut self, tokens: &mut Tokens<'_>, effect: Effect) -> Option<()> {
        self.effects.push((Target::Table(self.table(tokens)?), effect));
        Some(())
    }

    fn note_database(&mut self, name: &str) {
        self.effects.push((Target::Database(self.case.fold(name)), Effect::Rewritten));
    }
}
