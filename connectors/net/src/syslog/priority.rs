//! Facilities and severities, by name or number.

/// The spellings of each number, from 0.
pub(super) struct Scale {
    what: &'static str,
    names: &'static [&'static [&'static str]],
}

#[rustfmt::skip]
pub(super) const FACILITY: Scale = Scale {
    what: "facility",
    names: &[
        &["kern"], &["user"], &["mail"], &["daemon"], &["auth"], &["syslog"], &["lpr"], &["news"],
        &["uucp"], &["cron"], &["authpriv"], &["ftp"], &["ntp"], &["audit"], &["alert"], &["clock"],
        &["local0"], &["local1"], &["local2"], &["local3"], &["local4"], &["local5"], &["local6"], &["local7"],
    ],
};

/// With the levels of common logging libraries.
pub(super) const SEVERITY: Scale = Scale {
    what: "severity",
    names: &[
        &["emergency", "emerg", "panic"],
        &["alert"],
        &["critical", "crit", "fatal"],
        &["error", "err"],
        &["warning", "warn"],
        &["notice"],
        &["info", "informational"],
        &["debug", "trace"],
    ],
};

impl Scale {
    pub fn number(&self, word: &str) -> Result<usize, String> {
        let named = || self.names.iter().position(|names| names.iter().any(|name| name.eq_ignore_ascii_case(word)));
        word.parse().ok().filter(|number| *number < self.names.len()).or_else(named).ok_or_else(|| {
            let (shown, highest) = (word.chars().take(40).collect::<String>(), self.names.len() - 1);
            format!("`{shown}` is neither the name of a {} nor a number from 0 to {highest}", self.what)
        })
    }

    /// The usual name of a number that is on the scale.
    pub fn name(&self, number: usize) -> &'static str {
        self.names[number][0]
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.names.iter().map(|names| names[0])
    }
}
