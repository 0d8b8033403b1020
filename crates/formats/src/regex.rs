//! Lines taken apart by a regular expression, whose named groups are the columns.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use regex::CaptureLocations;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::format::{Decoded, Decoder, Format};
use tailrace_core::framing::{Charset, Multiline};
use tailrace_core::{Error, Frames, Operator, PlanError, Planning, Result, async_trait, schema};

use crate::charset::{EncodingOption, TextEncoding};
use crate::flat_rows::{FlatRows, Wanted};
use crate::rewritten::with_plain_line_ends;
use crate::values::{NumberOptions, Spelling, TimeOptions};

/// A server writes `-` for what it does not know, so that is matched outside each group. A client may send anything
/// as its request, and the line still counts. A user's name may have spaces, but no word of it is `-`: that shows a
/// field before the client, which can only be a virtual host.
const COMBINED: &str = r#"(?x)^
    (?: (?<virtual_host>[^\x20,]+) \x20 )??
    (?<client>[^\x20]+) \x20 (?:-|(?<identity>[^\x20]+)) \x20
    (?:-|(?<user> (?:[^\x20\[-]|-[^\x20\[]) [^\x20\[]* (?: \x20+ (?:[^\x20\[-]|-[^\x20\[]) [^\x20\[]* )* )) \x20
    \[ (?<time>[^\]]+) \] \x20
    "(?:-|(?<request>
        (?<method>[A-Z-]+) \x20 (?<path>(?:[^"\\]|\\.)+?) (?:\x20 (?<protocol>HTTP/[0-9.]+))? | (?:[^"\\]|\\.)*
    ))" \x20
    (?:-|(?<status>[0-9]{3})) \x20 (?:-|(?<bytes>[0-9]+))
    (?: \x20 "(?:-|(?<referrer>(?:[^"\\]|\\.)*))" \x20 "(?:-|(?<user_agent>(?:[^"\\]|\\.)*))" (?:\x20[^\r]*)? )?
    \x20*$"#;
const COMBINED_TIME: &str = "%d/%b/%Y:%H:%M:%S %z";

/// Lines that a regular expression takes apart. It cannot be written.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Regex {
    /// A regular expression whose named groups, such as `(?<level>\w+)`, are the columns.
    pattern: Option<String>,
    /// A built-in pattern, in place of `pattern`.
    preset: Option<Preset>,
    #[serde(flatten)]
    encoding: EncodingOption,
    #[serde(flatten)]
    numbers: NumberOptions,
    #[serde(flatten)]
    times: TimeOptions,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Preset {
    /// The access log of Apache and nginx, in the combined or the common format.
    Combined,
    /// The same, with the column `virtual_host` for the name that a line begins with.
    VhostCombined,
}

impl Operator for Regex {
    const TYPE: &'static str = "regex";
    type Plan = Arc<dyn Format>;

    fn plan(mut self, _: &mut Planning<'_>) -> Result<Self::Plan, PlanError> {
        let (pattern, mismatch) = match (&self.pattern, self.preset) {
            (Some(pattern), None) => (pattern.as_str(), "the line does not match `pattern`"),
            (None, Some(_)) => {
                self.times.timestamp_format.get_or_insert_with(|| COMBINED_TIME.to_owned());
                (COMBINED, "the line does not match the `combined` preset")
            }
            (Some(_), Some(_)) => {
                return Err(PlanError::new("`pattern` and `preset` are both set").hint("keep one").at_key("preset"));
            }
            (None, None) => return Err(PlanError::new("the regex format needs a `pattern` or `preset: combined`")),
        };
        let regex = compile(pattern).map_err(|error| error.at("pattern"))?;
        let kind = |name| match (self.preset, name) {
            (Some(_), "time") => schema::timestamp(),
            (Some(_), "status") => DataType::Int32,
            (Some(_), "bytes") => DataType::Int64,
            _ => DataType::Utf8,
        };
        let fields: Vec<_> = regex.capture_names().flatten().map(|name| Field::new(name, kind(name), true)).collect();
        let is_column =
            |field: &&Field| !matches!((self.preset, field.name().as_str()), (Some(Preset::Combined), "virtual_host"));
        let columns = Arc::new(Schema::new(fields.iter().filter(is_column).cloned().collect::<Vec<_>>()));
        let (groups, encoding, mut spelling) = (Schema::new(fields), self.encoding.plan()?, self.times.plan()?);
        spelling.notation = self.numbers.plan()?;
        Ok(Arc::new(RegexFormat { regex, mismatch, groups, columns, encoding, spelling, joins_lines: false }))
    }
}

fn compile(pattern: &str) -> Result<regex::Regex, PlanError> {
    let regex = regex::RegexBuilder::new(pattern).crlf(true).build().map_err(|error| {
        // The library draws the pattern above its reason, and our own report shows the pattern already.
        let report = error.to_string();
        let reason = report.rsplit_once("error: ").map_or(&*report, |(_, reason)| reason);
        PlanError::new(format_args!("the pattern is not a regular expression: {reason}"))
    })?;
    if regex.capture_names().flatten().next().is_none() {
        return Err(PlanError::new("the pattern has no named group").hint("write one for each column: `(?<id>\\d+)`"));
    }
    Ok(regex)
}

#[derive(Clone)]
struct RegexFormat {
    regex: regex::Regex,
    mismatch: &'static str,
    /// A column for each named group.
    groups: Schema,
    /// Those that a source with no `schema` has.
    columns: SchemaRef,
    encoding: TextEncoding,
    spelling: Spelling,
    /// Whether its source has `multiline`.
    joins_lines: bool,
}

impl Format for RegexFormat {
    fn extension(&self) -> &str {
        "log"
    }

    fn schema(&self) -> Option<SchemaRef> {
        Some(self.columns.clone())
    }

    fn charset(&self) -> Charset<'_> {
        self.encoding.charset()
    }

    fn for_multiline(&self, _multiline: &Multiline) -> Option<Arc<dyn Format>> {
        Some(Arc::new(Self { joins_lines: true, ..self.clone() }))
    }

    fn decoder(&self, schema: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        let named: Vec<_> = self.regex.capture_names().enumerate().filter_map(|(at, name)| Some((at, name?))).collect();
        let group = |name: &str| {
            schema::column(&self.groups, name).map(|index| named[index].0).map_err(|_| {
                PlanError::new(format_args!("the pattern has no group for the column `{name}`"))
                    .suggest(name, named.iter().map(|(_, name)| name))
            })
        };
        Ok(Box::new(RegexDecoder {
            groups: schema.fields().iter().map(|field| group(field.name())).collect::<Result<_, _>>()?,
            rows: FlatRows::new(schema, &self.spelling)?,
            matcher: Matcher {
                // A clone has its own scratch space, so workers do not contend for it.
                regex: self.regex.clone(),
                found: self.regex.capture_locations(),
                named: named.iter().map(|(group, _)| *group).collect(),
                mismatch: self.mismatch,
                joins_lines: self.joins_lines,
                extended: None,
            },
        }))
    }
}

struct Matcher {
    regex: regex::Regex,
    found: CaptureLocations,
    /// The groups that have names.
    named: Vec<usize>,
    mismatch: &'static str,
    joins_lines: bool,
    /// The group that also takes the lines after the first, and where those end.
    extended: Option<(usize, usize)>,
}

impl Matcher {
    fn find(&mut self, record: &str) -> Result<()> {
        self.extended = None;
        let matched = self.regex.captures_read(&mut self.found, record).map(|matched| matched.range());
        if self.joins_lines
            && let Some((first, _)) = record.split_once('\n')
        {
            // A pattern that covers the whole record says itself where the further lines go.
            return match matched {
                Some(Range { start, end }) if start < first.len() && end >= record.trim_end().len() => Ok(()),
                _ => self.find_in_first(first, record),
            };
        }
        // Where lines end in a lone CR, they all come as one, and a match of the first would hide the others.
        let unmatched = matched.as_ref().map_or(record, |matched| record[matched.end..].trim_ascii_end());
        if unmatched.contains('\r') && !record.contains('\n') {
            return Err(Error::invalid("the line has a lone CR in it: lines must end with LF or CRLF"));
        }
        matched.map(drop).ok_or_else(|| Error::invalid(self.mismatch))
    }

    /// Matches a record's first line, and adds the other lines to the last group that reaches that line's end.
    fn find_in_first(&mut self, first: &str, record: &str) -> Result<()> {
        self.regex.captures_read(&mut self.found, first).ok_or_else(|| Error::invalid(self.mismatch))?;
        if record[first.len()..].trim().is_empty() {
            return Ok(());
        }
        let reaches_end =
            |group: &&usize| self.found.get(**group).is_some_and(|(_, end)| end >= first.trim_end().len());
        let group = *self.named.iter().rfind(reaches_end).ok_or_else(|| {
            Error::invalid("no group takes the record's further lines: end `pattern` with one such as `(?<message>.*)`")
        })?;
        self.extended = Some((group, record.len()));
        Ok(())
    }

    /// Where a group of the last match is.
    fn group(&self, group: usize) -> Option<(usize, usize)> {
        let (start, end) = self.found.get(group)?;
        Some((start, self.extended.filter(|(extended, _)| *extended == group).map_or(end, |(_, end)| end)))
    }
}

struct RegexDecoder {
    matcher: Matcher,
    /// For each column, its group.
    groups: Vec<usize>,
    rows: FlatRows,
}

#[async_trait]
impl Decoder for RegexDecoder {
    async fn decode(&mut self, frames: &Frames) -> Result<Decoded> {
        let frames = if self.matcher.joins_lines { with_plain_line_ends(frames) } else { Cow::Borrowed(frames) };
        self.rows.decode(&frames, |_, line, columns| {
            if line.trim_ascii().is_empty() {
                return Ok(false);
            }
            self.matcher.find(line)?;
            for Wanted { index, column, holds_empty } in columns {
                match self.matcher.group(self.groups[*index]).filter(|(start, end)| start < end || *holds_empty) {
                    Some((start, end)) => column.push_str(&line[start..end])?,
                    None => column.push_null()?,
                }
            }
            Ok(true)
        })
    }
}
