//! Joins, in whole pipelines.

mod by_key;
mod property;
mod resuming;
mod tables;

use std::fs::File;
use std::time::Duration;

use serde_json::{Value, json};

use crate::project::{Project, assert_has, rows};
use crate::queries::*;
