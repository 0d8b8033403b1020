//! What the server's answers mean: one for a request, and within it one for each document.

use serde::Deserialize;
use tailrace_core::Error;

/// Leaves out of a bulk answer all that is not read here, which is most of it.
pub(super) const BULK_FILTER: &str = "filter_path=error,items.*.status,items.*.result,items.*.error";
const SHOWN_CHARACTERS: usize = 1000;
/// What ingest processors throw at a document. The server has no status for these, and gives 500.
const PROCESSOR_FAILURES: [&str; 4] =
    ["fail_processor_exception", "find_match", "null_pointer_exception", "class_cast_exception"];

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
    Delete(Outcome),
}

#[derive(Deserialize)]
pub(super) struct Outcome {
    status: u16,
    result: Option<Effect>,
    error: Option<Cause>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Effect {
    Noop,
    #[serde(other)]
    Written,
}

/// What became of a document that did not fail.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Taken {
    Stored,
    /// An ingest pipeline dropped it on purpose.
    Dropped,
}

#[derive(Deserialize)]
pub(super) struct Cause {
    #[serde(rename = "type")]
    kind: String,
    reason: Option<String>,
    caused_by: Option<Box<Cause>>,
    /// Elasticsearch names the ingest processor that failed here.
    #[serde(default)]
    header: serde_json::Value,
}

impl Cause {
    /// One line, with none of `secrets` in it.
    pub fn describe(&self, secrets: &[String]) -> String {
        let text =
            self.chain().flat_map(|cause| &cause.reason).fold(self.kind.clone(), |text, reason| text + ": " + reason);
        let text = secrets.iter().fold(text, |text, secret| text.replace(secret, "***"));
        text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(SHOWN_CHARACTERS).collect()
    }

    pub fn is_about_the_body(&self) -> bool {
        matches!(self.kind.as_str(), "parse_exception" | "action_request_validation_exception")
    }

    /// Whether it is the state of the cluster that stands in the way, whatever the status says.
    fn will_pass(&self) -> bool {
        matches!(self.kind.as_str(), "cluster_block_exception" | "index_closed_exception")
            || self.says("no write index is defined for alias")
            || self.chain().any(|cause| cause.says("Validation Failed: 1: this action would add ["))
    }

    /// Only the beginning of a reason counts, since the rest may quote the document.
    fn says(&self, beginning: &str) -> bool {
        matches!(self.kind.as_str(), "validation_exception" | "illegal_argument_exception")
            && self.reason.as_ref().is_some_and(|reason| reason.starts_with(beginning))
    }

    fn is_of_a_processor(&self) -> bool {
        PROCESSOR_FAILURES.contains(&self.kind.as_str()) || self.header.get("processor_type").is_some()
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |cause| cause.caused_by.as_deref())
    }
}

impl Item {
    /// What became of the document. `denied` makes the error for a lack of rights.
    pub fn result(&self, secrets: &[String], denied: impl FnOnce(String) -> Error) -> Result<Taken, Error> {
        let (Self::Index(outcome) | Self::Create(outcome) | Self::Delete(outcome)) = self;
        let Outcome { status, result, error } = outcome;
        let said = || error.as_ref().map_or_else(|| format!("status {status}"), |cause| cause.describe(secrets));
        match status {
            200..300 if matches!(result, Some(Effect::Noop)) => Ok(Taken::Dropped),
            200..300 => Ok(Taken::Stored),
            409 if matches!(self, Self::Create(_)) => Ok(Taken::Stored),
            404 if matches!(self, Self::Delete(_)) => Ok(Taken::Stored),
            _ if error.as_ref().is_some_and(Cause::will_pass) => Err(Error::unavailable(said())),
            500 if error.as_ref().is_some_and(Cause::is_of_a_processor) => Err(Error::invalid(said())),
            400 if error.as_ref().is_some_and(|cause| cause.says("pipeline with id [")) => {
                Err(Error::fatal(format_args!("{}; create the ingest pipeline", said())))
            }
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
