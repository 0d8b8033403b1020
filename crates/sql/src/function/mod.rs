//! Every function and operator that a query may use, each defined once for planning, for running and for the manual.
//!
//! Where PostgreSQL and DuckDB agree, a function gives their value. Where they differ it gives PostgreSQL's, and where
//! only one has it, that one's. `scripts/differential` holds them to that.

pub(crate) mod aggregate;
mod arithmetic;
mod call;
pub(crate) mod conditional;
mod date;
mod definition;
mod format;
mod hash;
mod json;
mod kernel;
pub(crate) mod lambda;
mod list;
mod map;
mod math;
pub(crate) mod offset;
mod regex;
mod signature;
pub(crate) mod structure;
mod suggestion;
mod text;
mod url;
pub(crate) mod user;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use tailrace_core::PlanError;

pub(crate) use self::arithmetic::QUOTIENT_PLACES;
pub(crate) use self::call::Call;
pub(crate) use self::date::INTERVAL_PARAMETERS;
pub(crate) use self::definition::Function;
pub(crate) use self::kernel::{Batch, Operand, STRICT, Suspects, Variation};
pub(crate) use self::signature::Type;
use crate::types::Typed;

/// The functions under each heading of the manual.
pub(crate) static SECTIONS: LazyLock<Vec<(&str, Vec<Function>)>> = LazyLock::new(|| {
    vec![
        ("Arithmetic", arithmetic::functions()),
        ("Conditions", conditional::functions()),
        ("Numbers", math::functions()),
        ("Text", text::functions()),
        ("Patterns", regex::functions()),
        ("Dates and times", date::functions()),
        ("Formatting and parsing", format::functions()),
        ("URLs", url::functions()),
        ("Hashes and encodings", hash::functions()),
        ("JSON", json::functions()),
        ("Arrays", list::functions()),
        ("Lambdas", lambda::functions()),
        ("Maps", map::functions()),
        ("Structs", structure::functions()),
        (aggregate::SECTION, aggregate::functions()),
    ]
});

/// By every name that they have.
static BY_NAME: LazyLock<BTreeMap<&str, &Function>> = LazyLock::new(|| {
    let functions = SECTIONS.iter().flat_map(|(_, functions)| functions);
    functions.flat_map(|it| it.aliases.iter().chain([&it.name]).map(move |name| (*name, it))).collect()
});

pub(crate) fn named(name: &str) -> Option<&'static Function> {
    BY_NAME.get(name).copied()
}

/// The function with this name, or an error that suggests another.
pub(crate) fn find(name: &str) -> Result<&'static Function, PlanError> {
    named(name).ok_or_else(|| suggestion::unknown(name, BY_NAME.keys().copied()))
}

/// A call of the function or operator with this name.
pub(crate) fn call(name: &str, args: impl Into<Vec<Typed>>) -> Result<Typed, PlanError> {
    find(name)?.call(args.into())
}

pub(crate) fn is_aggregate(function: &Function) -> bool {
    SECTIONS
        .iter()
        .any(|(section, all)| *section == aggregate::SECTION && all.iter().any(|it| it.name == function.name))
}

pub(crate) fn takes_one(name: &str) -> bool {
    const NAMES: [&str; 4] = ["list_transform", "list_filter", "list_any_match", lambda::REDUCE];
    named(name).is_some_and(|function| NAMES.contains(&function.name))
}
