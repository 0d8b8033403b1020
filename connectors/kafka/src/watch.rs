//! What librdkafka reports on the side, and what its errors mean for a run.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::client::OAuthToken;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, TopicPartitionList};
use tailrace_core::{Error, Result};

use crate::oauth::SignIn;

/// A question is put again with each of these timeouts, so that a refused password shows after the first.
const TIMEOUTS: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(3), Duration::from_secs(10)];

/// One client's callbacks.
pub(super) struct Watch {
    brokers: String,
    pub sign_in: Option<SignIn>,
    heard: Mutex<Heard>,
}

#[derive(Default)]
struct Heard {
    /// Why a connection last failed.
    reason: Option<String>,
    /// Why a broker and the client do not trust each other.
    distrust: Option<String>,
    is_down: bool,
    has_failed_to_commit: bool,
    undelivered: Vec<Undelivered>,
    /// The partitions that a group has given the consumer, unless it is sharing them out.
    assigned: Option<BTreeSet<usize>>,
}

/// A message that its producer has given up on.
pub(super) struct Undelivered {
    /// The number that it was sent with.
    pub number: usize,
    pub size_bytes: usize,
    pub code: Code,
}

impl Watch {
    pub fn new(brokers: &str, sign_in: Option<SignIn>) -> Self {
        Self { brokers: brokers.to_owned(), sign_in, heard: Mutex::default() }
    }

    fn masked(&self, text: &str) -> String {
        self.sign_in.as_ref().map_or_else(|| text.to_owned(), |sign_in| sign_in.mask(text))
    }

    /// Whether every broker was out of reach at some time since the last call.
    pub fn was_down(&self) -> bool {
        std::mem::take(&mut self.heard.lock().is_down)
    }

    pub fn assigned(&self) -> Option<BTreeSet<usize>> {
        self.heard.lock().assigned.clone()
    }

    pub fn has_undelivered(&self) -> bool {
        !self.heard.lock().undelivered.is_empty()
    }

    pub fn take_undelivered(&self) -> Vec<Undelivered> {
        std::mem::take(&mut self.heard.lock().undelivered)
    }

    /// Fails if a broker has refused the client's credentials, or the client a broker's.
    pub fn check_trust(&self) -> Result<()> {
        match &self.heard.lock().distrust {
            Some(reason) => Err(Error::fatal(format_args!("cannot sign in to Kafka at {}: {reason}", self.brokers))),
            None => Ok(()),
        }
    }

    /// The failure to do `what`, which is fatal if waiting cannot fix it.
    pub fn failure(&self, what: impl Display, code: Code, detail: impl Display) -> Error {
        if let Err(error) = self.check_trust() {
            return error;
        }
        let message = format!("cannot {what} at {}: {detail}", self.brokers);
        match &self.heard.lock().reason {
            _ if is_lasting(code) => Error::fatal(message),
            Some(reason) => Error::unavailable(format_args!("{message}; {reason}")),
            None => Error::unavailable(message),
        }
    }

    /// As [`failure`](Self::failure), for the error of a call.
    pub fn explain(&self, what: impl Display, error: KafkaError) -> Error {
        match (&error, error.rdkafka_error_code()) {
            (KafkaError::Transaction(detail), Some(code)) => self.failure(what, code, detail),
            (KafkaError::AdminOp(code), _) => self.failure(what, *code, code),
            (_, Some(code)) => self.failure(what, code, code),
            (_, None) => self.failure(what, Code::Unknown, &error),
        }
    }

    /// Makes a blocking call that takes a timeout and may be repeated.
    pub fn ask<T>(&self, what: impl Display, call: impl Fn(Duration) -> KafkaResult<T>) -> Result<T> {
        let mut timeouts = TIMEOUTS.into_iter();
        let mut answer = call(timeouts.next().unwrap_or_default());
        for timeout in timeouts {
            let Err(error) = &answer else { break };
            if error.rdkafka_error_code().is_some_and(is_lasting) || self.check_trust().is_err() || self.was_down() {
                break;
            }
            answer = call(timeout);
        }
        answer.map_err(|error| self.explain(what, error))
    }
}

/// Runs a consumer's callbacks. Its messages come by another queue.
pub(super) fn serve(consumer: &BaseConsumer<Watch>) {
    // A poll also gives nothing after an event that only a callback sees, so one such is no sign of an empty queue.
    let mut quiet = 0;
    while quiet < 256 {
        match consumer.poll(Duration::ZERO) {
            None => quiet += 1,
            Some(Err(_)) => quiet = 0,
            // Were one to come here, only a new consumer would fetch it again.
            Some(Ok(_)) => return consumer.context().heard.lock().is_down = true,
        }
    }
}

/// As [`Watch::ask`], for a consumer, which has no thread to run its callbacks.
pub(super) fn ask<T>(
    consumer: &BaseConsumer<Watch>,
    what: impl Display,
    call: impl Fn(Duration) -> KafkaResult<T>,
) -> Result<T> {
    consumer.context().ask(what, |timeout| call(timeout).inspect_err(|_| serve(consumer)))
}

fn is_lasting(code: Code) -> bool {
    use Code::*;
    matches!(
        code,
        TopicAuthorizationFailed
            | ClusterAuthorizationFailed
            | TransactionalIdAuthorizationFailed
            | SaslAuthenticationFailed
            | InvalidTransactionTimeout
            | GroupAuthorizationFailed
            | InvalidSessionTimeout
            | InvalidTopic
            | InvalidConfig
            | InvalidPartitions
            | InvalidRequiredAcks
            | PolicyViolation
            | UnsupportedVersion
            | UnsupportedFeature
            | UnsupportedCompressionType
            | UnsupportedForMessageFormat
            | NotImplemented
            | BadCompression
    )
}

/// librdkafka gives a connection that is cut during a handshake the same codes as one that is refused.
fn is_distrust(code: Code, reason: &str) -> bool {
    let says = |words: &[&str]| words.iter().any(|word| reason.contains(word));
    let was_cut = says(&["transport failure", "Timed out", "Disconnected", "Connection reset", "Broker handle"]);
    (code == Code::Authentication && !was_cut)
        || says(&["certificate verify failed", "alert bad certificate", "alert certificate", "alert unknown ca"])
}

impl ClientContext for Watch {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    /// A token that is returned from here would lose its extensions. So it is set directly, and an empty error then
    /// has librdkafka change nothing.
    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        self.sign_in.iter().for_each(SignIn::refresh);
        Err("".into())
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        let message = self.masked(message);
        match level {
            // These come only when the `debug` property asks for them. What matters of the others is an error too.
            RDKafkaLogLevel::Debug => tracing::info!("librdkafka: {facility} {message}"),
            _ => tracing::debug!("librdkafka: {facility} {message}"),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let (reason, mut heard) = (self.masked(reason), self.heard.lock());
        let needs_new_token = || self.sign_in.as_ref().is_some_and(|sign_in| !sign_in.is_refused_for_good());
        match error.rdkafka_error_code().unwrap_or(Code::Unknown) {
            Code::AllBrokersDown => heard.is_down = true,
            code @ Code::Authentication if is_distrust(code, &reason) && needs_new_token() => {
                (heard.is_down, heard.reason) = (true, Some(reason));
            }
            code if is_distrust(code, &reason) => heard.distrust = Some(reason),
            _ => heard.reason = Some(reason),
        }
    }
}

impl ConsumerContext for Watch {
    fn post_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        self.heard.lock().assigned = match rebalance {
            Rebalance::Assign(given) => Some(given.elements().iter().map(|one| one.partition() as usize).collect()),
            _ => None,
        };
    }

    fn commit_callback(&self, outcome: KafkaResult<()>, _: &TopicPartitionList) {
        let had_failed = std::mem::replace(&mut self.heard.lock().has_failed_to_commit, outcome.is_err());
        if let (Err(error), false) = (outcome, had_failed) {
            tracing::warn!("cannot commit the group's offsets at {}, so its lag is overstated: {error}", self.brokers);
        }
    }
}

impl ProducerContext for Watch {
    type DeliveryOpaque = usize;

    fn delivery(&self, outcome: &DeliveryResult<'_>, number: usize) {
        if let Err((error, message)) = outcome {
            let (size_bytes, code) = (message.key_len() + message.payload_len(), error.rdkafka_error_code());
            self.heard.lock().undelivered.push(Undelivered { number, size_bytes, code: code.unwrap_or(Code::Unknown) });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_that_is_cut_while_signing_in_is_no_wrong_password() {
        let cut = "SASL authentication error: SaslAuthenticateRequest failed: Local: Broker transport failure";
        assert!(!is_distrust(Code::Authentication, cut));
        assert!(!is_distrust(Code::SSL, "SSL handshake failed: error:0A000126:SSL routines::unexpected eof"));
        assert!(is_distrust(Code::Authentication, "SASL authentication error: Authentication failed"));
    }
}
