//! The labels of an `enum` or a `set` that the catalog cannot spell. It has `?` for each character of four bytes.

use mysql_async::Conn;
use tailrace_core::Result;
use tailrace_core::database::TableName;

use crate::fault::{Explain, code};
use crate::name::{qualified, quoted};
use crate::server::{text, texts};
use crate::shape::Column;
use crate::sql_type::Kind;

/// Reads each label that has a `?` in another way, and notes those for which there is none.
pub(crate) async fn restore(connection: &mut Conn, table: &TableName, column: &mut Column) -> Result<()> {
    let labels = &column.declared.labels;
    let doubtful = Vec::from_iter((0..labels.len()).filter(|index| labels[*index].contains('?')));
    if doubtful.is_empty() || !["utf8mb4", "utf16", "utf16le", "utf32", "gb18030"].contains(&column.declared.charset())
    {
        return Ok(());
    }
    let (table, name, is_set) = (qualified(table), quoted(&column.name), column.declared.kind == Kind::Set);
    for index in doubtful {
        let number = if is_set { 1 << index } else { index as u64 + 1 };
        // On MySQL 9, the recursive part stores a number in a column of the same type, which makes it a label.
        let query = format!(
            "with recursive label (text, step) as (select stored_rows.{name}, 0 from (select 1) one left join {table} \
             stored_rows on false union all select {number}, 1 from label where step = 0) \
             select convert(text using utf8mb4) from label where step = 1"
        );
        let mut found = unless_refused(text(connection, &query).await)?.filter(|label| *label != number.to_string());
        if found.is_none() {
            // Earlier servers only spell a label that some row has.
            let test = if is_set { "&" } else { "=" };
            let query = format!(
                "select /*+ max_execution_time(2000) */ convert({name} using utf8mb4), cast({name} as unsigned) \
                 from {table} where cast({name} as unsigned) {test} {number} limit 1"
            );
            found = unless_refused(texts(connection, &query).await)?.and_then(|rows| match rows.first()? {
                row if is_set => {
                    let before = (row[1].parse::<u64>().ok()? & (number - 1)).count_ones();
                    row[0].split(',').nth(before as usize).map(str::to_owned)
                }
                row => Some(row[0].clone()),
            });
        }
        match found {
            Some(label) => column.declared.labels[index] = label,
            None => column.unread_labels.push(index),
        }
    }
    Ok(())
}

fn unless_refused<T>(answer: mysql_async::Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if code(&error).is_some() => Ok(None),
        other => other.map(Some).trying("read the labels of a column"),
    }
}
