//! Joins, in whole pipelines.

mod as_of;
mod as_of_property;
mod by_key;
mod outer;
mod property;
mod resuming;
mod tables;

use std::fs::File;
use std::time::Duration;

use serde_json::{Value, json};

use crate::project::{Project, assert_has, rows};
use crate::queries::*;
