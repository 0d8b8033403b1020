//! The options that say how long a processor remembers: `state_ttl`, `on_late: update` and `allowed_lateness`.

use std::time::Duration;

use tailrace_core::{LateRows, PlanError};

use super::limits::positive;
use super::operator::{OnLate, ProcessorOptions};

/// Those options, and whether the processor has asked for each.
#[derive(Default)]
pub(super) struct Retention {
    state_ttl: (Option<Duration>, bool),
    late_rows: (LateRows, bool),
}

impl Retention {
    pub fn of(options: &ProcessorOptions) -> Result<Self, PlanError> {
        let state_ttl = options.state_ttl.map(positive).transpose().map_err(|error| error.at("state_ttl"))?;
        let late_rows = match (options.on_late, options.allowed_lateness) {
            (OnLate::Update, lateness) => LateRows::Update(lateness.map(|period| period.0)),
            (_, None) => LateRows::Fail,
            _ => return Err(PlanError::new("`allowed_lateness` needs `on_late: update`").at_key("allowed_lateness")),
        };
        Ok(Self { state_ttl: (state_ttl, false), late_rows: (late_rows, false) })
    }

    pub fn state_ttl(&mut self) -> Option<Duration> {
        self.state_ttl.1 = true;
        self.state_ttl.0
    }

    pub fn late_rows(&mut self) -> LateRows {
        self.late_rows.1 = true;
        self.late_rows.0
    }

    /// Refuses an option that would have no effect.
    pub fn check(&self) -> Result<(), PlanError> {
        if let (Some(_), false) = self.state_ttl {
            let error = PlanError::new("this processor keeps no keys that `state_ttl` could forget");
            return Err(error
                .hint("put it on a query that has an updating result, running values or a `count_window`")
                .at_key("state_ttl"));
        }
        if let (LateRows::Update(_), false) = self.late_rows {
            let error = PlanError::new("this processor has no window that a late row could correct");
            return Err(error.hint("put it on the query that has the `tumble` or `hop`").at("on_late"));
        }
        Ok(())
    }
}
