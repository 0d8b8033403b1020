//! Queries for the staged rows that would break a constraint even when all others are applied. Each gives their
//! numbers as `n`, or is `None` if it can find none.

use super::merging::Merge;
use super::rows::{Keep, StagedRows, compare, equal, quoted_all, values};
use crate::name::{list, quoted};
use crate::sink::constraints::{Action, End, ForeignKey, UniqueIndex};

impl Merge<'_> {
    /// All such queries. A change that takes a parent away comes before the children that it would leave behind.
    pub fn suspects(&self) -> Vec<String> {
        let keys = &self.constraints.foreign_keys;
        let holding = keys.iter().filter(|key| key.child.table.is_some() || key.on_delete != Action::Cascade);
        let mut queries = Vec::from_iter(holding.filter_map(|key| self.still_referenced(key)));
        queries.extend(keys.iter().flat_map(|key| [self.losing_parent(key), self.without_parent(key)]).flatten());
        for rows in self.selection.tables(self.stage) {
            let indexes = &self.constraints.unique[rows.layout.plan.index];
            queries.extend(indexes.iter().filter_map(|index| duplicates(&rows, index)).flatten());
        }
        queries
    }

    /// The changes of a parent that take away a value to which a stored row, which stays as it is, refers.
    pub fn still_referenced(&self, key: &ForeignKey) -> Option<String> {
        let (parent, columns) = (self.giving_up(&key.parent)?, &key.parent.columns);
        let gone = self.not_wanted(parent, &key.parent);
        let referring = format!(
            "(select gone.n, stored.tableoid as relation, stored.ctid as place from {gone} as gone join {} as stored \
             on {})",
            key.child.sql,
            equal(stored(&key.child.columns[..columns.len()]), "gone")
        );
        Some(match self.rows(key.child.table) {
            Some(child) => compare(&referring, &child.replaced(&[]), 0, Keep::Unmatched),
            None => referring,
        })
    }

    /// The upserts of a child that refer to a value which the parent's changes take away.
    pub fn losing_parent(&self, key: &ForeignKey) -> Option<String> {
        let parent = self.giving_up(&key.parent)?;
        Some(compare(&self.needing_stored_parent(key)?, &parent, key.parent.columns.len(), Keep::Matched))
    }

    /// The upserts of a child that refer to a value which is neither stored nor staged.
    fn without_parent(&self, key: &ForeignKey) -> Option<String> {
        Some(format!(
            "(select n from {} as child where not exists (select from {} as stored where {}))",
            self.needing_stored_parent(key)?,
            key.parent.sql,
            equal(stored(&key.parent.columns), "child")
        ))
    }

    /// A value list of what the changes of a parent may take away.
    fn giving_up(&self, parent: &End) -> Option<String> {
        let rows = self.rows(parent.table).filter(|rows| rows.writes(&parent.columns))?;
        (rows.has_deletes || !rows.is_key(&parent.columns)).then(|| rows.replaced(&parent.columns))
    }

    fn needing_stored_parent(&self, key: &ForeignKey) -> Option<String> {
        let child = self.rows(key.child.table).filter(|rows| rows.has_upserts && rows.writes(&key.child.columns))?;
        Some(self.not_wanted(child.wanted(&quoted_all(&key.child.columns), "true"), &key.parent))
    }

    /// A value list, less the values that an upsert of `parent` has.
    fn not_wanted(&self, values: String, parent: &End) -> String {
        match self.rows(parent.table).filter(|rows| rows.has_upserts && rows.writes(&parent.columns)) {
            Some(rows) => {
                let wanted = rows.wanted(&quoted_all(&parent.columns), "true");
                compare(&values, &wanted, parent.columns.len(), Keep::Unmatched)
            }
            None => values,
        }
    }
}

fn stored(columns: &[String]) -> impl Iterator<Item = String> {
    columns.iter().map(|column| format!("stored.{}", quoted(column)))
}

/// The upserts that want the value of a stored row which stays, and those that want the value of an earlier upsert.
fn duplicates(rows: &StagedRows<'_>, index: &UniqueIndex) -> Option<[String; 2]> {
    if !rows.has_upserts || index.terms.is_empty() || !rows.writes(&index.columns) {
        return None;
    }
    let (wanted, names) =
        (rows.wanted(&index.terms, &index.predicate), (0..index.terms.len()).map(|at| format!("v{at}")));
    let holding = format!(
        "(select wanted.n, stored.relation, stored.place from {wanted} as wanted join \
         (select tableoid as relation, ctid as place{} from {} where {}) as stored on {})",
        values(&index.terms),
        rows.layout.table.sql,
        index.predicate,
        equal(names.clone().map(|name| format!("stored.{name}")), "wanted")
    );
    let repeated = format!(
        "(select n from (select n, row_number() over (partition by {} order by n) as copy from {wanted} as wanted) \
         as wanted where copy > 1)",
        list(names)
    );
    Some([compare(&holding, &rows.replaced(&[]), 0, Keep::Unmatched), repeated])
}
