//! The page of functions and `tailrace describe function`, written from the functions' definitions. Each example's
//! value is computed as the page is.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Int64Array, RecordBatch, StringArray};
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{DFSchema, Result, ScalarValue};
use datafusion_expr::Expr;
use datafusion_expr::sqlparser::ast::{SelectItem, SetExpr};
use tailrace_core::PlanError;

use crate::bind::binder::Binder;
use crate::function::{self, Function, SECTIONS, aggregate};
use crate::message::mistake;
use crate::text::Text;
use crate::value::{Value, json, read};
use crate::{rewrite, window};

const OPENING: &str = "\
# Functions

```sql
select upper(name), round(price * 1.19, 2), doc ->> 'city', date_trunc('month', placed_at) from orders
```

These are all the functions and operators of [SQL](sql.md), each with the meaning that it has in PostgreSQL or DuckDB.
Unless its description says otherwise, a function gives null if an argument is null. `tailrace describe function NAME`
also lists the types that it takes. This page is written by `tailrace describe function`.
";

const ROWS: &str = "\
An aggregate is over a [window](windows.md#aggregates) or over [all rows so far](updates.md), and skips nulls. The examples are over these rows:

| `item` | `qty` | `price` |
|---|---|---|
| nut | 4 | 0.25 |
| bolt | 1 | 1.50 |
| screw | 7 | 0.40 |
";

fn rows() -> Result<RecordBatch> {
    let columns: [(_, ArrayRef); 3] = [
        ("item", Arc::new(StringArray::from(vec!["nut", "bolt", "screw"]))),
        ("qty", Arc::new(Int64Array::from(vec![4, 1, 7]))),
        ("price", Arc::new(Decimal128Array::from(vec![25, 150, 40]).with_precision_and_scale(6, 2)?)),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// The value of a function's example: text in quotes, what is nested as JSON, and anything else as a cast to text has it.
fn result(function: &Function) -> Result<String, PlanError> {
    let (query, rows) = (format!("select {}", function.example), rows().map_err(mistake)?);
    let ((text, query), schema) = (Text::parse(&query)?, DFSchema::try_from(rows.schema()).map_err(mistake)?);
    let example = match &*query.body {
        SetExpr::Select(select) if let [SelectItem::UnnamedExpr(example)] = &select.projection[..] => example.clone(),
        _ => return Err(PlanError::new("an example is one expression")),
    };
    let example = Binder::new(&text, &schema, &[]).bind(&example)?.expr.transform_down(|part| match part {
        Expr::AggregateFunction(_) => ScalarValue::try_from_array(&window::over_rows(&part, &rows)?, 0)
            .map(|it| Transformed::yes(Expr::Literal(it, None))),
        _ => Ok(Transformed::no(part)),
    });
    let values = example.and_then(|example| rewrite::value(example.data, &schema)?.evaluate(&rows)?.into_array(1));
    Ok(match read(&values.map_err(mistake)?, 0).map_err(PlanError::new)? {
        Value::Null => "null".to_owned(),
        Value::Text(text) => format!("'{text}'"),
        nested @ (Value::List(_) | Value::Struct(..) | Value::Map(_)) => {
            json::write(&nested).map_err(PlanError::new)?
        }
        other => other.to_string(),
    })
}

/// The manual's page of all functions, in Markdown.
pub fn function_reference() -> Result<String, PlanError> {
    let mut page = OPENING.to_owned();
    for (section, functions) in SECTIONS.iter() {
        let rows = if *section == aggregate::SECTION { format!("{ROWS}\n") } else { String::new() };
        let _ = writeln!(page, "\n## {section}\n\n{rows}| Name | Gives | Example | Result |\n|---|---|---|---|");
        for function in functions {
            let names =
                [function.name].iter().chain(function.aliases).map(|name| format!("`{name}`")).collect::<Vec<_>>();
            let result = result(function).map_err(|error| error.at(function.name))?;
            let cells =
                [names.join(", "), function.about.to_owned(), format!("`{}`", function.example), format!("`{result}`")];
            let _ = writeln!(page, "| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
        }
    }
    Ok(page)
}

/// What the function with this name gives, the types that it takes, and an example.
pub fn describe_function(name: &str) -> Result<String, PlanError> {
    let name = name.to_lowercase();
    let function = function::find(&name)?;
    let mut text = format!("{} function\n  {}\n", function.name, function.about);
    if !function.aliases.is_empty() {
        let _ = writeln!(text, "  Its other names are {}.", function.aliases.join(", "));
    }
    let _ = writeln!(text, "\nTypes\n  {}", function.signatures().join("\n  "));
    let _ = writeln!(text, "\nExample\n  {} → {}", function.example, result(function)?);
    Ok(text)
}
