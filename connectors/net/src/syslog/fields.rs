//! All of a message that comes before its text: the header and the structured data.

use std::fmt::Write;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Schema, TimestampMicrosecondType};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use chrono::{DateTime, Datelike, SecondsFormat, Utc};
use tailrace_core::zone::Zone;
use tailrace_core::{Error, PlanError, Result, schema};

use super::options::{Rfc, SyslogSink};
use super::priority::{FACILITY, SEVERITY, Scale};

/// A field that has no value.
const NIL: &str = "-";
const LONGEST_HOSTNAME: usize = 255;
const LONGEST_NAME: usize = 32;

/// An option's value, and the column that takes its place.
struct Field<T> {
    value: T,
    column: Option<usize>,
}

pub(super) struct Fields {
    /// The zone of the times, if the messages are of RFC 3164.
    bsd_zone: Option<Zone>,
    facility: Field<usize>,
    severity: Field<usize>,
    timestamp: Option<usize>,
    /// Those after the timestamp, each with its longest length.
    words: Vec<(Field<String>, usize)>,
    elements: Vec<(String, Vec<usize>)>,
    /// The columns that are read as text.
    spelled: Vec<usize>,
}

fn is_word(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn not_a_word(longest: usize) -> String {
    format!("syslog takes 1 to {longest} ASCII characters here, and no space")
}

/// In RFC 3164 these characters end a program's name or its process id.
fn ends_a_tag(text: &str) -> bool {
    text.contains([':', '[', ']'])
}

const NOT_IN_A_TAG: &str = "RFC 3164 takes no `:`, `[` or `]` here";

fn check_name(name: &str) -> Result<(), PlanError> {
    if is_word(name, LONGEST_NAME) && !name.contains(['=', ']', '"']) {
        return Ok(());
    }
    Err(PlanError::new(format_args!("`{name}` cannot be a name in structured data"))
        .hint(format_args!("{}, `=`, `]` or `\"`", not_a_word(LONGEST_NAME))))
}

fn plain_column(input: &Schema, name: &str) -> Result<usize, PlanError> {
    let index = schema::column(input, name)?;
    match input.field(index).data_type() {
        kind if kind.is_nested() || *kind == DataType::Binary => {
            Err(PlanError::new(format_args!("`{name}` is a {}", schema::type_name(kind)))
                .hint("make text of it in a query"))
        }
        _ => Ok(index),
    }
}

impl Fields {
    pub fn plan(options: &SyslogSink, input: &Schema) -> Result<Self, PlanError> {
        let columns = &options.columns;
        let column = |option: &str, name: &Option<String>| {
            let index = name.as_deref().map(|name| plain_column(input, name)).transpose();
            index.map_err(|error| error.at(option).at("columns"))
        };
        let level = |option, scale: &Scale, word: &str, name| {
            let wrong = |message| PlanError::new(message).suggest(word, scale.names()).at(option);
            Ok::<_, PlanError>(Field { value: scale.number(word).map_err(wrong)?, column: column(option, name)? })
        };
        let facility = level("facility", &FACILITY, options.facility.as_deref().unwrap_or("user"), &columns.facility)?;
        let severity = level("severity", &SEVERITY, options.severity.as_deref().unwrap_or("info"), &columns.severity)?;
        let timestamp = columns.timestamp.as_deref().map(|name| schema::time_column(input, name)).transpose();
        let timestamp = timestamp.map_err(|error| error.at("timestamp").at("columns"))?;

        let machine = gethostname::gethostname().into_string().ok().filter(|name| is_word(name, LONGEST_HOSTNAME));
        let (mut words, is_bsd) = (Vec::new(), options.rfc == Rfc::Bsd);
        let zone = Zone::of_option(options.timezone.as_deref())?.unwrap_or(Zone::UTC);
        for (option, value, default, name, longest) in [
            ("hostname", &options.hostname, machine.as_deref().unwrap_or(NIL), &columns.hostname, LONGEST_HOSTNAME),
            ("app_name", &options.app_name, "tailrace", &columns.app_name, if is_bsd { LONGEST_NAME } else { 48 }),
            ("proc_id", &options.proc_id, NIL, &columns.proc_id, 128),
            ("message_id", &options.message_id, NIL, &columns.message_id, LONGEST_NAME),
        ] {
            let value = value.as_deref().unwrap_or(default).to_owned();
            if !is_word(&value, longest) {
                return Err(PlanError::new(not_a_word(longest)).at(option));
            }
            if is_bsd && option != "hostname" && ends_a_tag(&value) {
                return Err(PlanError::new(NOT_IN_A_TAG).at(option));
            }
            words.push((Field { value, column: column(option, name)? }, longest));
        }

        let mut elements = Vec::new();
        for (id, names) in &options.structured_data {
            check_name(id).map_err(|error| error.at_key(id).at("structured_data"))?;
            let parameter = |name: &String| {
                let index = plain_column(input, name)?;
                check_name(input.field(index).name()).map(|()| index)
            };
            let parameters = names.iter().map(parameter).collect::<Result<Vec<_>, _>>();
            elements.push((id.clone(), parameters.map_err(|error| error.at(id).at("structured_data"))?));
        }
        let spelled = words.iter().map(|(word, _)| word.column).chain([facility.column, severity.column]).flatten();
        let spelled = spelled.chain(elements.iter().flat_map(|(_, columns)| columns.iter().copied())).collect();
        Ok(Self { bsd_zone: is_bsd.then_some(zone), facility, severity, timestamp, words, elements, spelled })
    }

    fn spell_time(&self, time: DateTime<Utc>) -> String {
        match self.bsd_zone {
            Some(zone) => zone.at(time.naive_utc()).format("%b %e %H:%M:%S").to_string(),
            None => time.to_rfc3339_opts(SecondsFormat::Micros, true),
        }
    }

    pub fn of<'a>(&'a self, rows: &'a RecordBatch) -> Result<Heads<'a>> {
        const SPELLING: FormatOptions<'static> = FormatOptions::new().with_display_error(false);
        let spell = |(index, column): (usize, &'a _)| {
            let spelling = || Ok((ArrayFormatter::try_new(column, &SPELLING)?, Array::logical_nulls(column)));
            self.spelled.contains(&index).then(spelling).transpose()
        };
        let columns = rows.columns().iter().map(|column| &**column).enumerate().map(spell).collect::<Result<_>>()?;
        let times = self.timestamp.map(|index| arrow::compute::cast(rows.column(index), &schema::timestamp()));
        let now = self.spell_time(Utc::now());
        Ok(Heads { fields: self, rows, columns, times: times.transpose()?, now, cell: String::new() })
    }
}

/// The fields of one batch's rows.
pub(super) struct Heads<'a> {
    fields: &'a Fields,
    rows: &'a RecordBatch,
    columns: Vec<Option<(ArrayFormatter<'a>, Option<NullBuffer>)>>,
    times: Option<arrow::array::ArrayRef>,
    now: String,
    cell: String,
}

impl Heads<'_> {
    fn flaw(&self, column: usize, why: impl std::fmt::Display) -> Error {
        Error::invalid(format_args!("the column `{}`: {why}", self.rows.schema_ref().field(column).name()))
    }

    /// Puts a value's text in `cell`, and gives its column unless there is no value.
    fn spell(&mut self, column: Option<usize>, row: usize) -> Result<Option<usize>> {
        let Some((index, (formatter, nulls))) = column.and_then(|index| Some((index, self.columns[index].as_ref()?)))
        else {
            return Ok(None);
        };
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(None);
        }
        self.cell.clear();
        formatter.value(row).write(&mut self.cell).map_err(|_| self.flaw(index, "it is out of range"))?;
        Ok(Some(index))
    }

    fn level(&mut self, field: &Field<usize>, scale: &Scale, row: usize) -> Result<usize> {
        match self.spell(field.column, row)? {
            Some(column) => scale.number(&self.cell).map_err(|why| self.flaw(column, why)),
            None => Ok(field.value),
        }
    }

    /// The host's name, the program's name, the process id or the message id, by its index in that order.
    fn word(&mut self, index: usize, row: usize) -> Result<&str> {
        let fields = self.fields;
        let (field, longest) = &fields.words[index];
        match self.spell(field.column, row)? {
            Some(_) if self.cell.is_empty() => Ok(NIL),
            Some(column) if !is_word(&self.cell, *longest) => Err(self.flaw(column, not_a_word(*longest))),
            Some(column) if fields.bsd_zone.is_some() && index > 0 && ends_a_tag(&self.cell) => {
                Err(self.flaw(column, NOT_IN_A_TAG))
            }
            Some(_) => Ok(&self.cell),
            None => Ok(&field.value),
        }
    }

    pub fn write(&mut self, row: usize, out: &mut String) -> Result<()> {
        let fields = self.fields;
        let facility = self.level(&fields.facility, &FACILITY, row)?;
        let (priority, is_bsd) =
            (facility * 8 + self.level(&fields.severity, &SEVERITY, row)?, fields.bsd_zone.is_some());
        write!(out, "<{priority}>{}", if is_bsd { "" } else { "1 " }).map_err(Error::fatal)?;
        match fields.timestamp.zip(self.times.as_ref()) {
            None => out.push_str(&self.now),
            Some((_, times)) if times.is_null(row) => out.push_str(if is_bsd { &self.now } else { NIL }),
            Some((column, times)) => {
                let time = DateTime::from_timestamp_micros(times.as_primitive::<TimestampMicrosecondType>().value(row));
                let time = time.filter(|time| (0..=9999).contains(&time.year()));
                let time = time.ok_or_else(|| self.flaw(column, "syslog takes the years 0 to 9999"))?;
                out.push_str(&fields.spell_time(time));
            }
        }
        if is_bsd {
            out.extend([" ", self.word(0, row)?]);
            out.extend([" ", self.word(1, row)?]);
            match self.word(2, row)? {
                NIL => out.push(':'),
                proc_id => out.extend(["[", proc_id, "]:"]),
            }
            return Ok(());
        }
        for index in 0..fields.words.len() {
            out.extend([" ", self.word(index, row)?]);
        }
        out.push(' ');
        if fields.elements.is_empty() {
            out.push_str(NIL);
        }
        fields.elements.iter().try_for_each(|(id, columns)| self.write_element(id, columns, row, out))
    }

    fn write_element(&mut self, id: &str, columns: &[usize], row: usize, out: &mut String) -> Result<()> {
        out.extend(["[", id]);
        for column in columns {
            let Some(column) = self.spell(Some(*column), row)? else { continue };
            out.extend([" ", self.rows.schema_ref().field(column).name(), "=\""]);
            for letter in self.cell.chars() {
                out.extend(matches!(letter, '"' | '\\' | ']').then_some('\\').into_iter().chain([letter]));
            }
            out.push('"');
        }
        out.push(']');
        Ok(())
    }
}
