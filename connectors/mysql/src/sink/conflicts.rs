//! Changes that a constraint refuses only for their order.
//!
//! An epoch's changes come in any order, so one may take a unique value before another has given it up. They are tried
//! again when the epoch ends. Rows that have swapped their values are then all deleted, and all inserted.

use tailrace_core::{Error, Result};

use super::layout::Encoded;
use super::plan::Writes;
use super::writer::{Refused, Verb, Writer};

const KEPT_BYTES: usize = 128 << 20;
/// How often rows are tried again by themselves, while that helps.
const PASSES: usize = 4;

#[derive(Default)]
pub(super) struct Conflicts {
    /// Each with only the rows that are still refused.
    batches: Vec<(Encoded, Vec<Error>)>,
    size_bytes: usize,
}

impl Conflicts {
    /// Keeps those of the `refused` rows that may pass later, and rejects the others.
    pub fn keep(&mut self, mut encoded: Encoded, refused: Vec<Refused>) {
        let has_no_order = matches!(encoded.layout.writes, Writes::Changes | Writes::WholeRows);
        let (kept, failed): (Vec<_>, _) = refused.into_iter().partition(|it| it.is_conflict && has_no_order);
        failed.into_iter().for_each(|it| encoded.reject(it.row, it.error));
        if !kept.is_empty() {
            self.size_bytes += 2 * encoded.values.iter().map(|values| values.size_bytes()).sum::<usize>();
            encoded.rows = kept.iter().map(|it| it.row).collect();
            self.batches.push((encoded, kept.into_iter().map(|it| it.error).collect()));
        }
    }

    pub fn is_full(&self) -> bool {
        self.size_bytes > KEPT_BYTES
    }

    fn count(&self) -> usize {
        self.batches.iter().map(|(encoded, _)| encoded.rows.len()).sum()
    }

    /// Writes or rejects every row.
    pub async fn resolve(&mut self, writer: &mut Writer) -> Result<()> {
        for _ in 0..PASSES {
            let count = self.count();
            for (encoded, _) in std::mem::take(self).batches {
                let refused = writer.write(&encoded, &encoded.rows).await?;
                self.keep(encoded, refused);
            }
            if self.count() == count {
                break;
            }
        }
        let mut upserts = Vec::new();
        for (encoded, errors) in std::mem::take(self).batches {
            match encoded.layout.writes == Writes::Changes && !encoded.batch.deletes() {
                true => upserts.push(encoded),
                false => encoded.rows.iter().zip(errors).for_each(|(row, error)| encoded.reject(*row, error)),
            }
        }
        while !upserts.is_empty() && !replace_all(writer, &mut upserts).await? {}
        Ok(())
    }
}

/// If some rows are refused even so, it undoes all, rejects those, and gives `false`.
async fn replace_all(writer: &mut Writer, upserts: &mut [Encoded]) -> Result<bool> {
    writer.run("savepoint conflicts").await?;
    // These rows come back at once, so no other row is to go with them.
    writer.check_foreign_keys(false).await?;
    for encoded in upserts.iter() {
        writer.write_as(Verb::Delete, encoded, &encoded.rows).await?;
    }
    writer.check_foreign_keys(writer.checks_foreign_keys).await?;
    let mut is_whole = true;
    for encoded in upserts {
        for Refused { row, error, .. } in writer.write_as(Verb::Insert, encoded, &encoded.rows).await? {
            encoded.reject(row, error);
            encoded.rows.retain(|kept| *kept != row);
            is_whole = false;
        }
    }
    if !is_whole {
        writer.run("rollback to savepoint conflicts").await?;
    }
    Ok(is_whole)
}
