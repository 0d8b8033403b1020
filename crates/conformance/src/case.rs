//! One scenario's own place, and what both suites take from the author.

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use serde_json::Value;
use tailrace_core::{PlanError, Planning, Registry, Role};
use tempfile::TempDir;

use crate::{Fallible, Record, Scenario};

/// Names that belong to one scenario, and stay the same through its runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Case {
    /// Unique, of lower-case letters, digits and `_`: for a topic, a table, an index or a prefix.
    pub name: String,
    /// An empty folder, from which relative paths in the options start.
    pub folder: PathBuf,
    /// A port that was free on 127.0.0.1.
    pub port: u16,
    _folder: Arc<TempDir>,
}

pub(crate) type Options<'a> = Box<dyn Fn(&Case) -> Value + 'a>;
pub(crate) type Hook<'a, I, O> = Box<dyn Fn(Case, I) -> LocalBoxFuture<'a, Fallible<O>> + 'a>;

pub(crate) fn hook<'a, I: 'a, O>(call: impl AsyncFn(Case, I) -> Fallible<O> + 'a) -> Hook<'a, I, O> {
    let call = Rc::new(call);
    Box::new(move |case, input| {
        let call = call.clone();
        Box::pin(async move { call(case, input).await })
    })
}

/// The connector that is tried.
pub(crate) struct Subject<'a> {
    registry: Registry,
    pub options: Options<'a>,
    pub unopenable: Option<Options<'a>>,
    pub setup: Hook<'a, (), ()>,
    pub patience: Duration,
    pub only: Option<Scenario>,
}

impl<'a> Subject<'a> {
    pub fn new(registry: Registry, options: Options<'a>) -> Self {
        let setup = hook(async |_, ()| Ok(()));
        Self { registry, options, unopenable: None, setup, patience: Duration::from_secs(30), only: None }
    }

    pub fn chosen(&self, all: &[Scenario]) -> Vec<Scenario> {
        all.iter().copied().filter(|scenario| self.only.is_none_or(|only| only == *scenario)).collect()
    }

    pub async fn new_case(&self) -> Fallible<Case> {
        let folder = tempfile::tempdir()?;
        let case = Case {
            name: format!("conformance_{:012x}", fastrand::u64(..1 << 48)),
            folder: folder.path().to_owned(),
            port: TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port(),
            _folder: Arc::new(folder),
        };
        (self.setup)(case.clone(), ()).await.map_err(|error| format!("`setup` failed: {error}"))?;
        Ok(case)
    }

    pub fn plan<P: Role>(&self, case: &Case, mut options: Value) -> Result<P, PlanError> {
        let Some(Value::String(kind)) = options.as_object_mut().and_then(|options| options.shift_remove("type")) else {
            return Err(PlanError::new("the options need a `type`"));
        };
        let mut input = Record::schema();
        self.registry.plan(&kind, &options, &[], &mut Planning::new(&self.registry, &case.folder, &mut input))
    }
}

/// The methods that both suites have.
macro_rules! subject_methods {
    () => {
        /// Makes what the options name, such as a topic or a table. It is called before each scenario.
        pub fn setup(mut self, setup: impl AsyncFn(&Case) -> Fallible + 'a) -> Self {
            self.subject.setup = $crate::case::hook(async move |case, ()| setup(&case).await);
            self
        }

        /// Options that can be planned but not opened, such as a missing file or a port on which nobody listens.
        pub fn unopenable(mut self, options: impl Fn(&Case) -> serde_json::Value + 'a) -> Self {
            self.subject.unopenable = Some(Box::new(options));
            self
        }

        /// How long to wait for anything. The default is 30 seconds.
        pub fn patience(mut self, patience: std::time::Duration) -> Self {
            self.subject.patience = patience;
            self
        }

        /// Tries one scenario only.
        pub fn only(mut self, scenario: Scenario) -> Self {
            self.subject.only = Some(scenario);
            self
        }

        /// Tries each scenario, and prints how it went.
        ///
        /// # Panics
        ///
        /// If one fails.
        pub async fn run(self) {
            self.report().await.assert();
        }
    };
}

pub(crate) use subject_methods;
