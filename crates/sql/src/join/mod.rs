//! Joins: of a stream with a table, of two streams whose times are a bounded distance apart, and as of a row's time.
//!
//! A join on equal windows is the second kind, with a distance of nothing between the windows' bounds. Wherever there
//! is a pair of something, the left side's comes first.

mod as_of;
mod asking;
mod bounds;
mod buffer;
mod cache;
mod conditions;
mod either_time;
mod fingerprint;
mod interval_buffer;
mod kind;
mod late;
mod layout;
mod lookup;
mod misses;
mod pairing;
mod parts;
pub(crate) mod sides;
mod stored;
mod streams;
mod table;
mod window_buffer;

use datafusion_common::{Result, internal_err};
use datafusion_expr::Join;

use self::kind::Kind;
use self::sides::{LEFT, RIGHT, first_column, preserved, sides};

pub(crate) use self::as_of::as_of;
pub(crate) use self::conditions::{arrange, cannot_fail};
pub(crate) use self::either_time::either_times;
pub(crate) use self::parts::{compared, equality};
pub(crate) use self::table::Scanned;
use crate::lower::{Lowering, Needed};
use crate::message::refusal;
use crate::step::Step;
use crate::timing::Timing;

/// Whether a join is one of the first two kinds, whose results are append-only.
pub(crate) fn only_appends(join: &Join, is_updating: [bool; 2]) -> bool {
    match Kind::of(join) {
        Ok(Some(Kind::Lookup(stream, _))) => !is_updating[stream],
        Ok(Some(Kind::Streams(_))) => is_updating == [false; 2],
        _ => false,
    }
}

pub(crate) fn lower(lowering: &mut Lowering, join: &Join, needed: &Needed) -> Result<Step> {
    match Kind::of(join).map_err(refusal)? {
        Some(Kind::Lookup(stream, table)) => lookup::lower(lowering, join, stream, table, needed),
        Some(Kind::Streams(bounds)) => streams::lower(lowering, join, *bounds, needed),
        None => internal_err!("nothing bounds this join"),
    }
}

pub(crate) fn timing(join: &Join) -> Timing {
    match Kind::of(join) {
        Ok(Some(Kind::Lookup(side, _))) => {
            let stream = sides(join)[side];
            let read = |timing: Timing, condition| timing.read_by(condition, stream.schema());
            let mut timing = join.filter.iter().fold(Timing::of(stream), read);
            timing.0.iter_mut().for_each(|timed| timed.path[0] += first_column(join, side));
            timing
        }
        Ok(Some(Kind::Streams(bounds))) => {
            let never_null = [LEFT, RIGHT].into_iter().filter(|side| !preserved(join)[1 - side]);
            Timing(never_null.flat_map(|side| bounds.outputs[side].0.clone()).collect())
        }
        _ => Timing::default(),
    }
}
