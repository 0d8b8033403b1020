//! Dates, times and numbers written in a format, and read from one.

mod date;
mod number;
mod pattern;
mod picture;
mod printf;
mod reading;
mod runs;
mod spec;
mod timestamp;
mod writing;

use super::Function;

pub(super) fn functions() -> Vec<Function> {
    let groups = [date::functions, timestamp::functions, printf::functions, number::functions];
    groups.iter().flat_map(|group| group()).collect()
}
