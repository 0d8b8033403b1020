//! A mistake at a place in a file.

use std::fmt;

use tailrace_core::PlanError;

use super::tree::Place;

pub(super) struct Mistake {
    pub message: String,
    pub hint: Option<String>,
    pub place: Option<Place>,
    /// Where the thing that is repeated was first written.
    pub first: Option<Place>,
}

impl Mistake {
    pub fn new(place: &Place, message: impl fmt::Display) -> Self {
        Self::of(PlanError::new(message), Some(place))
    }

    pub fn of(error: PlanError, place: Option<&Place>) -> Self {
        Self { message: error.message, hint: error.hint, place: place.cloned(), first: None }
    }

    pub fn repeated(key: &str, place: &Place, first: &Place) -> Self {
        Self { first: Some(first.clone()), ..Self::new(place, format_args!("`{key}` is written twice")) }
            .hint("remove or rename one of the two")
    }

    pub fn hint(mut self, hint: impl fmt::Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }
}
