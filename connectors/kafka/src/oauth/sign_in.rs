//! One client's token.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use parking_lot::Mutex;
use rdkafka::bindings as c;
use tailrace_core::Result;

use super::{OAuth, Token};

/// What librdkafka is told of a token's life. It only decides when the callback comes again.
const LEASE_MS: i64 = 1000;

pub(crate) struct SignIn {
    oauth: Arc<OAuth>,
    /// The client that owns this. It is null until that has been made.
    client: AtomicPtr<c::rd_kafka_t>,
    first: Arc<Token>,
    last: Mutex<Arc<Token>>,
}

impl SignIn {
    /// It blocks.
    pub fn new(oauth: &Arc<OAuth>) -> Result<Self> {
        let first = oauth.token()?;
        Ok(Self { oauth: oauth.clone(), client: AtomicPtr::default(), last: Mutex::new(first.clone()), first })
    }

    /// Gives the client its first token. An admin client has no callback, and a consumer has none until it is polled.
    ///
    /// # Safety
    ///
    /// `client` is the one whose context holds this.
    pub unsafe fn begin(&self, client: *mut c::rd_kafka_t) {
        self.client.store(client, Ordering::Release);
        self.refresh();
    }

    /// Gives the client the newest token. Only the C interface takes extensions with it.
    pub fn refresh(&self) {
        let (client, mut last) = (self.client.load(Ordering::Acquire), self.last.lock());
        let Some(token) = self.oauth.latest().filter(|_| !client.is_null()) else { return };
        let mut extensions = Vec::from_iter(self.oauth.extensions.iter().map(|part| part.as_ptr()));
        let (until_ms, count) = (chrono::Utc::now().timestamp_millis() + LEASE_MS, extensions.len());
        let (text, principal, list) = (token.text.as_ptr(), c"tailrace".as_ptr(), extensions.as_mut_ptr());
        // SAFETY: only the client's maker and its own callbacks come here, so it lives. The call copies these C strings,
        // whose characters have been checked, and writes no error to a buffer of no size.
        unsafe {
            c::rd_kafka_oauthbearer_set_token(client, text, until_ms, principal, list, count, ptr::null_mut(), 0)
        };
        *last = token;
    }

    /// Hears that a broker has refused the client, and says whether that is final. It is not if the token may have
    /// expired, or be signed with a key that has since been replaced.
    pub fn is_refused_for_good(&self) -> bool {
        let last = self.last.lock();
        if !last.is_new() {
            last.note_refusal();
        }
        last.is_new() && Arc::ptr_eq(&last, &self.first)
    }

    /// A broker's words, without the token.
    pub fn mask(&self, text: &str) -> String {
        let hide = |text: &str, token: &Token| text.replace(&*token.text.to_string_lossy(), "***");
        hide(&hide(text, &self.first), &self.last.lock())
    }
}
