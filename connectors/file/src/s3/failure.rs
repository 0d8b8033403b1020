//! What went wrong with a request, and whether trying again can help.

use async_trait::async_trait;
use object_store::client::{HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService};
use serde::Deserialize;
use tailrace_core::{Error, tls};

/// Codes that come with a status of 400 or 409, and yet pass by themselves.
const PASSING: [&str; 5] =
    ["ConditionalRequestConflict", "IncompleteBody", "OperationAborted", "RequestTimeout", "SlowDown"];
const MAX_MESSAGE_CHARS: usize = 300;

/// The service's "no". The rest of its answer is dropped, since it may repeat a session's token.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Refusal {
    #[serde(skip)]
    status: u16,
    code: String,
    message: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.code.as_str() {
            "" => write!(f, "the service answered with status {}", self.status),
            code => write!(f, "{code} ({:.MAX_MESSAGE_CHARS$})", self.message.trim_end_matches('.')),
        }
    }
}

impl std::error::Error for Refusal {}

impl Refusal {
    fn to_error(&self) -> Error {
        let remedy = match (self.status, self.code.as_str()) {
            (501, _) => "",
            (408 | 429 | 500.., _) => return Error::unavailable(self),
            (_, code) if PASSING.contains(&code) => return Error::unavailable(self),
            (_, "NoSuchBucket") => ": create the bucket, or correct its name",
            (_, "RequestTimeTooSkewed") => ": set this machine's clock",
            (300..=399, _) | (_, "AuthorizationHeaderMalformed") => ": set `AWS_REGION` to the bucket's region",
            (401 | 403, _) | (_, "ExpiredToken" | "InvalidToken") => ": check the credentials and what they may do",
            _ => "",
        };
        Error::fatal(format_args!("{self}{remedy}"))
    }
}

/// A client whose every answer but a success is a [`Refusal`]. The library's own errors keep the code to themselves.
#[derive(Debug)]
pub(super) struct Refusing(pub HttpClient);

#[async_trait]
impl HttpService for Refusing {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = self.0.execute(request).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, body) = (response.status().as_u16(), response.into_body().bytes().await?);
        let refusal = quick_xml::de::from_reader(&body[..]).unwrap_or_default();
        Err(HttpError::new(HttpErrorKind::Unknown, Refusal { status, ..refusal }))
    }
}

/// A request's error, with what callers need to tell those that they expect.
pub struct Failure {
    status: u16,
    pub(super) code: String,
    /// As the user is to see it.
    pub error: Error,
}

impl Failure {
    pub(super) fn of(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = || std::iter::successors(Some(error), |error| error.source());
        if let Some(refusal) = causes().find_map(|cause| cause.downcast_ref::<Refusal>()) {
            return Self { status: refusal.status, code: refusal.code.clone(), error: refusal.to_error() };
        }
        let cause = causes().last().unwrap_or(error).to_string();
        if tls::refusal(error).is_some() {
            let remedy = "check the endpoint, or name its authority in `AWS_CA_BUNDLE`";
            Error::fatal(format_args!("TLS failed ({cause}): {remedy}"))
        } else if causes().any(|cause| cause.is::<HttpError>()) {
            Error::unavailable(format_args!("the service does not answer ({cause})"))
        } else if cause.contains("InternalError") || cause.contains("SlowDown") {
            // The completion of an upload can fail after its status of 200 was sent.
            Error::unavailable(cause)
        } else {
            Error::fatal(error)
        }
        .into()
    }

    /// There is no such object or upload.
    pub fn is_missing(&self) -> bool {
        self.status == 404 && self.code != "NoSuchBucket"
    }

    /// Other keys might pass. The answer to a HEAD has no code, and expired keys get a status of 400.
    pub fn is_denied(&self) -> bool {
        matches!((self.status, self.code.as_str()), (401 | 403, _) | (400, "" | "ExpiredToken" | "InvalidToken"))
    }

    /// The object is not as the request's condition wants it.
    pub fn is_unmet(&self) -> bool {
        matches!(self.status, 304 | 412)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { status: 0, code: String::new(), error }
    }
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        Self::of(&error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// `None` in place of the failure of a request for what is not there.
pub(super) fn unless_missing<T>(result: Result<T, Failure>) -> Result<Option<T>, Error> {
    match result {
        Err(failure) if failure.is_missing() => Ok(None),
        other => Ok(Some(other?)),
    }
}
