//! The pipeline's `functions`. They are planned first, since they depend on no columns.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::Schema;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use tailrace_core::function::{Argument, Call, Function, NamedFunction};
use tailrace_core::{Context, PlanError, Planning, Registry, Result};

use super::operator::Written;

/// Functions share no option but their `type`.
#[derive(Deserialize, JsonSchema)]
struct FunctionOptions {}

pub(super) fn plan_all(
    functions: &Map<String, Value>,
    registry: &Registry,
    folder: &Path,
) -> Result<Vec<NamedFunction>, PlanError> {
    let mut planned = Vec::<NamedFunction>::new();
    for (name, options) in functions {
        if let Some(hint) = misnamed(name, &planned) {
            return Err(PlanError::new(format_args!("`{name}` cannot name a function")).hint(hint).at_key(name));
        }
        let function = plan(name, options, registry, folder).map_err(|error| error.at(name))?;
        let function = Arc::new(Shared { function, users: Mutex::default() });
        planned.push(NamedFunction { name: name.clone(), function });
    }
    Ok(planned)
}

fn plan(name: &str, options: &Value, registry: &Registry, folder: &Path) -> Result<Arc<dyn Function>, PlanError> {
    let written = Written::<FunctionOptions>::read::<Arc<dyn Function>>(name, options, registry)?;
    let mut no_input = Arc::new(Schema::empty());
    written.plan(registry, &mut Planning::new(registry, folder, &mut no_input).of_function(name))
}

/// What to do about a name that a query could not call.
fn misnamed(name: &str, earlier: &[NamedFunction]) -> Option<&'static str> {
    #[cfg(feature = "sql")]
    if tailrace_sql::describe_function(name).is_ok() {
        return Some("SQL has a function of that name, so choose another");
    }
    let is_word = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if !is_word || name.chars().next().is_none_or(|first| first.is_ascii_digit()) {
        return Some("begin with a letter, and use only letters, digits and `_`");
    }
    let is_taken = earlier.iter().any(|other| other.name.eq_ignore_ascii_case(name));
    is_taken.then_some("SQL ignores case, and another function has that name")
}

/// Each shard of a cluster opens and closes the functions of one plan. The first opens them, and the last closes them.
struct Shared {
    function: Arc<dyn Function>,
    users: Mutex<Users>,
}

#[derive(Default)]
struct Users {
    count: usize,
    is_open: bool,
}

impl Function for Shared {
    fn bind(&self, arguments: &[Argument]) -> Result<Call, PlanError> {
        self.function.bind(arguments)
    }

    fn open(&self, cx: &Context) -> Result<()> {
        let mut users = self.users.lock();
        users.count += 1;
        if !users.is_open {
            self.function.open(cx)?;
            users.is_open = true;
        }
        Ok(())
    }

    fn between_commits(&self) {
        self.function.between_commits();
    }

    fn close(&self) {
        let mut users = self.users.lock();
        users.count = users.count.saturating_sub(1);
        if users.count == 0 {
            users.is_open = false;
            self.function.close();
        }
    }
}
