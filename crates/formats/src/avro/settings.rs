//! The format's options, settled.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use tailrace_core::{PlanError, Result};

use super::container::Compression;
use super::registry::Registry;
use super::schema::Schema;
use super::write::Records;
use crate::values::Spelling;
use crate::warned::Warned;

/// The options, settled.
pub(super) struct Settings {
    pub schema: Option<Arc<Schema>>,
    pub schemas: Vec<Arc<Schema>>,
    pub registry: Option<Arc<Registry>>,
    pub compression: Compression,
    pub spelling: Spelling,
    pub warned: Warned,
}

impl Settings {
    pub fn records(&self, columns: &SchemaRef) -> Result<Records, PlanError> {
        match &self.schema {
            Some(schema) => Records::new(schema.clone(), columns),
            None => Records::new(Arc::new(Schema::derive(columns.fields())?), columns),
        }
    }
}
