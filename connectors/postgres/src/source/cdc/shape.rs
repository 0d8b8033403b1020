//! What a table was like when it was last looked at, from which a source tells that the log has missed something.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tailrace_core::Result;
use tokio_postgres::Client;
use tokio_postgres::types::Kind;
use xxhash_rust::xxh3::xxh3_64;

use super::family::Family;
use crate::catalog::{Form, Table};
use crate::fault::Explain;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Shape {
    /// Tells the table from a later one of its name.
    pub oid: u32,
    /// The file of each member.
    pub files: BTreeMap<u32, u32>,
    /// When each member below the table became one.
    joined: BTreeMap<u32, i64>,
    /// The number of the column that each name was last seen on. The log names columns as they were called then.
    pub numbers: BTreeMap<String, i16>,
    /// A digest of when each column was altered.
    altered: u64,
    /// A digest of how each generated column is computed.
    generated: BTreeMap<i16, u64>,
    /// A digest of each label of its enums.
    labels: BTreeSet<u64>,
}

/// Why the log does not have all that has become of a table's rows.
pub(super) enum Gap {
    /// The rows that were there have values for a new column.
    NewValues(String),
    /// It is another table, or a table that inherits from it has come or gone.
    OtherTables(String),
    Rows(String),
}

impl Gap {
    pub fn why(&self) -> &str {
        let (Self::NewValues(why) | Self::OtherTables(why) | Self::Rows(why)) = self;
        why
    }
}

impl Shape {
    /// `earlier` has the names that its columns had before.
    pub fn of(table: &Table, family: &Family, earlier: Option<&Self>) -> Self {
        let columns = || table.columns.iter();
        let mut numbers =
            earlier.filter(|earlier| earlier.oid == table.oid).map(|it| it.numbers.clone()).unwrap_or_default();
        numbers.extend(columns().map(|column| (column.name.clone(), column.number)));
        let altered = Vec::from_iter(columns().flat_map(|column| column.altered_in.to_le_bytes()));
        let generated =
            columns().filter_map(|column| Some((column.number, xxh3_64(column.generated_as.as_ref()?.as_bytes()))));
        let labels = columns().flat_map(|column| match column.item.kind() {
            Kind::Enum(labels) => labels.as_slice(),
            _ => &[],
        });
        let below = family.members.iter().filter(|member| member.oid != table.oid);
        Self {
            oid: table.oid,
            files: family.members.iter().map(|member| (member.oid, member.file)).collect(),
            joined: below.map(|member| (member.oid, member.joined_in)).collect(),
            numbers,
            altered: xxh3_64(&altered),
            generated: generated.collect(),
            labels: labels.map(|label| xxh3_64(label.as_bytes())).collect(),
        }
    }

    /// What the log has missed between this shape and the table's today, which is `now`. `is_exact` says that a row which
    /// may have been missed is worth a new copy.
    pub async fn gap(
        &self,
        now: &Self,
        table: &Table,
        family: &Family,
        is_exact: bool,
        client: &Client,
    ) -> Result<Option<Gap>> {
        if self.oid != now.oid {
            return Ok(Some(Gap::OtherTables("the table that it followed was dropped".to_owned())));
        }
        let is_partitioned = table.form == Form::Partitioned;
        if self.joined.iter().any(|(member, when)| now.joined.get(member) != Some(when)) {
            return Ok(Some(match is_partitioned {
                true => Gap::Rows("a partition was detached or dropped".to_owned()),
                false => Gap::OtherTables("a table that inherited from the table has left it".to_owned()),
            }));
        }
        for new in family.members.iter().filter(|member| !self.files.contains_key(&member.oid)) {
            let name = &new.name;
            if !is_partitioned {
                return Ok(Some(Gap::OtherTables(format!("`{name}` inherits from the table now"))));
            } else if is_exact || !new.was_born_a_member {
                let size = client.query_one("select coalesce(pg_relation_size($1::oid), 1)", &[&new.oid]).await;
                if size.trying("look at a new partition")?.get::<_, i64>(0) > 0 || is_exact && new.file != new.oid {
                    return Ok(Some(Gap::Rows(format!("the partition `{name}` was attached, and has or had rows"))));
                }
            }
        }
        let moved = self.files.iter().filter(|(member, file)| now.files.get(*member) != Some(*file)).count();
        let newest = self.numbers.values().max().copied().unwrap_or_default();
        let reused =
            table.columns.iter().find(|column| self.numbers.get(&column.name).is_some_and(|it| *it != column.number));
        let has_values = |name: &String| family.members.iter().any(|member| member.defaulted.contains(name));
        let filled = table.columns.iter().find(|it| it.number > newest && (it.is_generated || has_values(&it.name)));
        let is_recomputed = self.generated.iter().any(|(column, how)| {
            now.generated.get(column) != Some(how) && table.columns.iter().any(|it| it.number == *column)
        });
        Ok(match (reused, filled) {
            _ if moved > 0 && self.altered != now.altered => {
                Some(Gap::Rows("`alter table` has rewritten its rows".to_owned()))
            }
            // The log has a truncate of the whole table, which gives every partition a new file.
            _ if is_partitioned && moved > 0 && (is_exact || moved < self.files.len()) => {
                Some(Gap::Rows("a partition was truncated or rewritten".to_owned()))
            }
            _ if !self.labels.is_subset(&now.labels) => Some(Gap::Rows("a label of an enum was renamed".to_owned())),
            (Some(column), _) => Some(Gap::Rows(format!("another column is now called `{}`", column.name))),
            (_, Some(column)) => {
                Some(Gap::NewValues(format!("its rows have values for the new column `{}`", column.name)))
            }
            _ => is_recomputed.then(|| Gap::NewValues("a generated column has another expression".to_owned())),
        })
    }
}
