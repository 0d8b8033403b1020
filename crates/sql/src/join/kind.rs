//! Whether a join is of two streams, or of a stream and a table.

use datafusion_expr::Join;
use tailrace_core::PlanError;

use super::bounds::Bounds;
use super::sides::{LEFT, RIGHT, preserved, sides};
use super::table::Scanned;

pub(super) enum Kind<'a> {
    /// With the side that the stream is on.
    Lookup(usize, &'a Scanned),
    Streams(Box<Bounds>),
}

impl<'a> Kind<'a> {
    /// `None` for a join whose results can change at any time.
    pub fn of(join: &'a Join) -> Result<Option<Self>, PlanError> {
        Ok(match sides(join).map(Scanned::under) {
            [None, None] => Bounds::of(join)?.map(|bounds| Self::Streams(bounds.into())),
            _ if preserved(join)[RIGHT] => None,
            [None, Some(table)] => Some(Self::Lookup(LEFT, table)),
            [Some(table), None] if !preserved(join)[LEFT] => Some(Self::Lookup(RIGHT, table)),
            [Some(_), _] => None,
        })
    }
}
