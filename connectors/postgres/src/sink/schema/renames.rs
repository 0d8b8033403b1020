//! The columns of a table that are to take the names which their source now gives them.

use std::cmp::Reverse;

use tailrace_core::database::ColumnInfo;

use super::survey::FoundColumn;
use crate::name::LONGEST_BYTES;
use crate::sink::plan::TablePlan;

/// A column's index among the table's, its name so far, and its new one.
pub(super) struct Rename {
    pub column: usize,
    pub from: String,
    pub to: String,
    /// The source has dropped it, and given its name to another column.
    pub is_replaced: bool,
}

/// Renames `columns`, and gives the steps in an order in which each new name is free.
pub(super) fn rename(plan: &TablePlan, columns: &mut [FoundColumn]) -> Vec<Rename> {
    let fields = plan.plain().iter().enumerate().map(|(index, field)| (index, field.name(), ColumnInfo::of(field)));
    let (mut left, mut renames) =
        (Vec::from_iter(fields.filter(|(.., info)| !info.former_names.is_empty())), Vec::new());
    let find = |columns: &[FoundColumn], name: &str| columns.iter().position(|column| column.name == name);
    loop {
        let steps = left.iter().enumerate().filter_map(|(at, (index, name, info))| {
            let mut former = info.former_names.iter().rev();
            let Some(holder) = find(columns, name) else {
                return Some((None, at, former.find_map(|former| find(columns, former))?));
            };
            // With both names there, the former one is this column's unless the input has it for another.
            let column = former.filter(|name| plan.written.fields().find(name).is_none());
            let column = column.filter_map(|former| find(columns, former)).next()?;
            (!plan.key.contains(index)).then_some((Some(holder), at, column))
        });
        // A name that is free is taken before any column is moved out of the way. Of two columns that had one former
        // name and both find theirs taken, the later had it last.
        let order = |(holder, at, _): &(Option<usize>, usize, usize)| holder.map(|_| Reverse(*at));
        let Some((holder, at, column)) = steps.min_by_key(order) else { return renames };
        let name = left.remove(at).1;
        let aside = holder.map(|holder| (holder, free_name(columns, name), true));
        for (column, to, is_replaced) in aside.into_iter().chain([(column, name.clone(), false)]) {
            let from = std::mem::replace(&mut columns[column].name, to.clone());
            renames.push(Rename { column, from, to, is_replaced });
        }
    }
}

fn free_name(columns: &[FoundColumn], name: &str) -> String {
    let candidates = (1..).map(|number| {
        let suffix = if number == 1 { "_dropped".to_owned() } else { format!("_dropped_{number}") };
        let ends = (0..=name.len().min(LONGEST_BYTES - suffix.len())).rev();
        format!("{}{suffix}", ends.filter_map(|end| name.get(..end)).next().unwrap_or_default())
    });
    candidates.into_iter().find(|free| columns.iter().all(|column| column.name != *free)).unwrap_or_default()
}
