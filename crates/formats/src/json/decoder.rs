//! Records to rows in one pass, with no tree and no tape between the bytes and the columns.

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use tailrace_core::format::{Decoded, Decoder};
use tailrace_core::schema::INFERRED;
use tailrace_core::{Frames, PlanError, Result, async_trait};

use super::cursor::{self, Cursor, Parsed};
use super::new_fields;
use super::node::Settings;
use super::object::Object;
use super::warnings::Warnings;
use crate::values::{Follow, Follower, Spelling, Token};

pub(super) struct JsonDecoder {
    schema: SchemaRef,
    spelling: Spelling,
    columns: Object,
    scratch: String,
    follower: Option<Follower>,
    /// Whether a row of the last chunk had a value that a new column would hold.
    has_new_fields: bool,
}

impl JsonDecoder {
    pub fn new(schema: &SchemaRef, spelling: &Spelling, warnings: &Warnings) -> Result<Self, PlanError> {
        spelling.check_columns(schema, true)?;
        let inferred = schema.metadata().contains_key(INFERRED);
        let settings = Settings { spelling: &spelling.reading(schema), inferred, warnings };
        Ok(Self {
            schema: schema.clone(),
            spelling: spelling.clone(),
            columns: Object::new(schema.fields(), String::new(), &settings)?,
            scratch: String::new(),
            follower: None,
            has_new_fields: false,
        })
    }

    /// Says whether the frame held a record.
    #[inline]
    fn read(&mut self, record: Parsed<Option<Cursor<'_>>>) -> Parsed<bool> {
        let Some(mut cursor) = record? else { return Ok(false) };
        self.columns.read(&mut cursor, &mut self.scratch)?;
        cursor.end()?;
        Ok(true)
    }
}

impl Follow for JsonDecoder {
    const NUMBERS: Token = Token::Number;

    fn trial(&self, columns: &SchemaRef) -> Result<Self, PlanError> {
        Self::new(columns, &self.spelling, &Warnings::muted())
    }

    fn rows(&mut self, frames: &Frames) -> Result<Decoded> {
        let (mut passed, mut failed) = (Vec::with_capacity(frames.len()), Vec::new());
        for (index, record) in cursor::records(frames).enumerate() {
            match self.read(record) {
                Ok(true) => passed.push(index as u32),
                Ok(false) => {}
                Err(error) => {
                    self.columns.truncate(passed.len());
                    failed.push((index, *error));
                }
            }
        }
        self.has_new_fields = self.columns.has_new_fields();
        let options = RecordBatchOptions::new().with_row_count(Some(passed.len()));
        let rows = RecordBatch::try_new_with_options(self.schema.clone(), self.columns.finish()?, &options)?;
        Ok(Decoded::new(rows, passed, failed))
    }

    fn with_new_columns(&self, columns: &SchemaRef, good: &Frames) -> Result<SchemaRef> {
        Ok(new_fields::add(columns, good, &self.spelling))
    }
}

#[async_trait]
impl Decoder for JsonDecoder {
    fn follow_columns(&mut self) {
        self.follower = Follower::new(&self.schema, &self.spelling);
        if self.follower.is_some() {
            self.columns.follow();
        }
    }

    async fn decode(&mut self, frames: &Frames) -> Result<Decoded> {
        let decoded = self.rows(frames)?;
        match &self.follower {
            Some(follower) => follower.review(self, frames, decoded, self.has_new_fields),
            None => Ok(decoded),
        }
    }
}
