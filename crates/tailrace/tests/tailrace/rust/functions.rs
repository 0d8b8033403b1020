//! Functions for queries, in Rust.

use std::sync::Arc;

use parking_lot::Mutex;
use tailrace::operator::{Argument, Call, Context, Function, Parameter, PlanError, Result};
use tailrace::row_function;

use super::*;

#[derive(Serialize, Deserialize)]
struct Share {
    total: f64,
    parts: Option<i64>,
}

#[test]
fn a_closure_takes_its_fields_as_arguments_and_fails_single_rows() {
    let share = |Share { total, parts }| match parts {
        Some(0) => Err("nobody to share with"),
        parts => Ok(total / parts.unwrap_or(1) as f64),
    };
    let pipeline = Pipeline::new("test").function("share", row_function(share));
    let pipeline = pipeline.function("order_of", row_function(|id: i64| Ok::<_, String>(order(id))));
    let query = "select order_of(id).id, share(parts => nullif(id - 2, 2), total => total) as total from input";
    let outcome = outcome(pipeline.source::<Order>(Feed::rows((1..=4).map(order))).sql::<Order>(query));
    let expected = [(1, -10.0), (3, 30.0), (4, 40.0)].map(|(id, total)| Order { id, total });
    assert_eq!(outcome.rows::<Order>("out").unwrap(), expected);
    assert_eq!(errors(&outcome), ["column `total`: `share`: nobody to share with"]);
}

#[test]
fn arguments_that_do_not_fit_are_a_mistake() {
    let pipeline = Pipeline::new("test").function("size_of", row_function(|text: String| i64::try_from(text.len())));
    let orders = pipeline.source::<Order>(Feed::rows([order(1)]));
    let message = mistake(orders.sql::<Order>("select size_of(id) as id, total from input"));
    assert!(message.contains("is bigint") && message.contains("needs text"), "{message}");
}

/// Gives its argument, and notes what it is told.
#[derive(Clone, Default)]
struct Diary(Arc<Mutex<Vec<&'static str>>>);

impl Function for Diary {
    fn bind(&self, arguments: &[Argument]) -> Result<Call, PlanError> {
        let (kind, diary) = (arguments[0].kind.clone(), self.0.clone());
        Ok(Call::new(vec![Parameter::new(kind.clone())], kind, move |rows| {
            diary.lock().push("call");
            Ok(rows.column(0).clone().into())
        }))
    }

    fn open(&self, _cx: &Context) -> Result<()> {
        self.0.lock().push("open");
        Ok(())
    }

    fn between_commits(&self) {
        self.0.lock().push("commit");
    }

    fn close(&self) {
        self.0.lock().push("close");
    }
}

#[test]
fn a_function_is_opened_told_of_commits_and_closed() {
    let diary = Diary::default();
    let function: Arc<dyn Function> = Arc::new(diary.clone());
    let pipeline = Pipeline::new("test").function("same", Spec::planned(move |_| Ok(function.clone())));
    outcome(pipeline.source::<Order>(Feed::rows([order(1)])).sql::<Order>("select same(id) as id, total from input"));
    diary.0.lock().dedup();
    assert_eq!(*diary.0.lock(), ["open", "commit", "call", "commit", "close"]);
}
