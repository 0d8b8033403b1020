//! What stands for the registry's client in a build that has none.

use std::convert::Infallible;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tailrace_core::{PlanError, Planning, Result};

use super::RegistryOptions;

pub(super) struct Client(Infallible);

impl Client {
    pub fn new(_url: &str, _options: &RegistryOptions, _cx: &Planning<'_>) -> Result<Self, PlanError> {
        let error = PlanError::new("this build has no client of a schema registry");
        Err(error.hint("build with the Cargo feature `registry`").at_key("registry"))
    }

    pub async fn ask<T: DeserializeOwned>(&self, _path: &[&str], _body: Option<&Value>) -> Result<T> {
        match self.0 {}
    }

    pub async fn get_even_deleted<T: DeserializeOwned>(&self, _path: &[&str]) -> Result<T> {
        match self.0 {}
    }
}
