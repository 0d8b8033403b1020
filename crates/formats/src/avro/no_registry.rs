//! What stands for the registry's client in a build that has none.

use std::sync::Arc;

use tailrace_core::{PlanError, Planning, Result};

use super::options::RegistryOptions;
use super::schema::Schema;

pub(super) enum Registry {}

impl Registry {
    pub fn new(_url: &str, _options: &RegistryOptions, _cx: &Planning<'_>) -> Result<Self, PlanError> {
        let error = PlanError::new("this build has no client of a schema registry");
        Err(error.hint("build with the Cargo feature `registry`").at_key("registry"))
    }

    pub async fn probe(&self) -> Result<()> {
        match *self {}
    }

    pub async fn schema(&self, _id: u32) -> Result<Arc<Schema>> {
        match *self {}
    }

    pub async fn look_up(&self, _subject: &str, _schema: &Schema) -> Result<Option<u32>> {
        match *self {}
    }

    pub async fn latest(&self, _subject: &str) -> Result<Option<Arc<Schema>>> {
        match *self {}
    }

    pub async fn register(&self, _subject: &str, _schema: &Schema) -> Result<Result<u32>> {
        match *self {}
    }
}
