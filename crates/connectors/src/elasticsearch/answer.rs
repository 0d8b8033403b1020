//! What the server's answers mean: one for a request, and within it one for each document.

use serde::Deserialize;
use tailrace_core::Error;

/// Leaves out of a bulk answer all that is not read here, which is most of it.
pub(super) const BULK_FILTER: &str = "filter_path=error,items.*.status,items.*.error";
const SHOWN_CHARACTERS: usize = 1000;

#[derive(Default, Deserialize)]
pub(super) struct Answer {
    pub items: Option<Vec<Item>>,
    pub error: Option<Cause>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Item {
    Index(Outcome),
    Create(Outcome),
}

#[derive(Deserialize)]
pub(super) struct Outcome {
    status: u16,
    error: Option<Cause>,
}

#[derive(Deserialize)]
pub(super) struct Cause {
    #[serde(rename = "type")]
    kind: String,
    reason: Option<String>,
    caused_by: Option<Box<Cause>>,
}

impl Cause {
    /// One line, with none of `secrets` in it.
    pub fn describe(&self, secrets: &[String]) -> String {
        let reasons = std::iter::successors(Some(self), |cause| cause.caused_by.as_deref());
        let text = reasons.flat_map(|cause| &cause.reason).fold(self.kind.clone(), |text, reason| text + ": " + reason);
        let text = secrets.iter().fold(text, |text, secret| text.replace(secret, "***"));
        text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(SHOWN_CHARACTERS).collect()
    }

    pub fn is_about_the_body(&self) -> bool {
        matches!(self.kind.as_str(), "parse_exception" | "action_request_validation_exception")
    }

    /// Whether it is the state of the cluster that stands in the way, whatever the status says.
    fn will_pass(&self) -> bool {
        matches!(self.kind.as_str(), "cluster_block_exception" | "index_closed_exception")
            || (self.kind == "validation_exception"
                && self.reason.as_ref().is_some_and(|why| why.contains("shards open")))
    }
}

impl Item {
    /// What became of the document. `denied` makes the error for a lack of rights.
    pub fn result(&self, secrets: &[String], denied: impl FnOnce(String) -> Error) -> Result<(), Error> {
        let (Self::Index(Outcome { status, error }) | Self::Create(Outcome { status, error })) = self;
        let said = || error.as_ref().map_or_else(|| format!("status {status}"), |cause| cause.describe(secrets));
        match status {
            200..300 => Ok(()),
            409 if matches!(self, Self::Create(_)) => Ok(()),
            _ if error.as_ref().is_some_and(Cause::will_pass) => Err(Error::unavailable(said())),
            408 | 429 | 500.. => Err(Error::unavailable(said())),
            401 | 403 => Err(denied(said())),
            404 => Err(Error::fatal(format_args!("{}; create the index", said()))),
            _ => Err(Error::invalid(said())),
        }
    }
}

impl Answer {
    pub fn will_pass(&self) -> bool {
        self.error.as_ref().is_some_and(Cause::will_pass)
    }
}
