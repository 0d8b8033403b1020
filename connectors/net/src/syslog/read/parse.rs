//! The parts of one message. RFC 5424 is read strictly. RFC 3164 only describes what senders did, so any part of such a
//! message may be missing.

use chrono::DateTime;
use tailrace_core::{Error, Result};

use super::bsd_time::Calendar;
use super::structured_data;
use crate::syslog::priority::{FACILITY, SEVERITY};

const HIGHEST_PRIORITY: usize = 191;

#[derive(Default)]
pub(super) struct Message<'a> {
    pub time_micros: Option<i64>,
    pub facility: Option<&'static str>,
    pub severity: Option<&'static str>,
    pub hostname: Option<&'a str>,
    pub app_name: Option<&'a str>,
    pub proc_id: Option<&'a str>,
    pub message_id: Option<&'a str>,
    /// As JSON.
    pub structured_data: Option<String>,
    pub text: &'a str,
}

pub(super) fn message<'a>(frame: &'a [u8], calendar: &Calendar) -> Result<Message<'a>> {
    let text = str::from_utf8(frame).map_err(|_| Error::invalid("the message is not UTF-8"))?;
    // Python's logging ends a message with a NUL, and rsyslog ends even a counted one with a line end.
    let (priority, rest) = priority(text.strip_suffix(['\0', '\n']).unwrap_or(text))?;
    let current = rest.strip_prefix("1 ").filter(|rest| priority.is_some() && begins_with_a_time(rest));
    let message = match current {
        Some(rest) => rfc_5424(rest)?,
        None => rfc_3164(rest, calendar)?,
    };
    if priority.is_none() && message.time_micros.is_none() {
        return Err(Error::invalid(
            "it is no syslog message: it begins with neither a priority such as `<34>` nor a time",
        ));
    }
    let facility = priority.map(|priority| FACILITY.name(priority / 8));
    Ok(Message { facility, severity: priority.map(|priority| SEVERITY.name(priority % 8)), ..message })
}

/// A server leaves the priority out of its files.
fn priority(text: &str) -> Result<(Option<usize>, &str)> {
    let Some(rest) = text.strip_prefix('<') else { return Ok((None, text)) };
    let is_number = |digits: &str| digits.len() <= 3 && digits.bytes().all(|digit| digit.is_ascii_digit());
    let found = rest.split_once('>').filter(|(digits, _)| is_number(digits));
    match found.and_then(|(digits, rest)| Some((digits.parse::<usize>().ok()?, rest))) {
        Some((priority @ ..=HIGHEST_PRIORITY, rest)) => Ok((Some(priority), rest)),
        _ => Err(Error::invalid(format_args!("the message's priority is not a number from 0 to {HIGHEST_PRIORITY}"))),
    }
}

/// Tells the header of RFC 5424 from a bare text such as `1 file copied`.
fn begins_with_a_time(text: &str) -> bool {
    text.starts_with("- ") || text.as_bytes().get(4) == Some(&b'-')
}

fn word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}

fn rfc_3339(time: &str) -> Result<i64> {
    let parsed = DateTime::parse_from_rfc3339(time).map(|time| time.timestamp_micros());
    parsed.map_err(|_| Error::invalid("the message's time is not one of RFC 3339, such as `2024-03-04T09:30:05Z`"))
}

fn rfc_5424(mut rest: &str) -> Result<Message<'_>> {
    let mut header = [None; 5];
    for field in &mut header {
        let found = rest.split_once(' ').filter(|(value, _)| !value.is_empty());
        let (value, after) = found.ok_or_else(|| Error::invalid("the message lacks a field of RFC 5424's header"))?;
        (*field, rest) = (Some(value).filter(|value| *value != "-"), after);
    }
    let [time, hostname, app_name, proc_id, message_id] = header;
    let broken = || Error::invalid("the message's structured data is not as RFC 5424 defines it");
    let (structured_data, rest) = structured_data::read(rest).ok_or_else(broken)?;
    let text = if rest.is_empty() { rest } else { rest.strip_prefix(' ').ok_or_else(broken)? };
    let (time_micros, text) = (time.map(rfc_3339).transpose()?, text.strip_prefix('\u{FEFF}').unwrap_or(text));
    Ok(Message { time_micros, hostname, app_name, proc_id, message_id, structured_data, text, ..Message::default() })
}

fn rfc_3164<'a>(text: &'a str, calendar: &Calendar) -> Result<Message<'a>> {
    let (time_micros, mut rest) = match (calendar.read(text), word(text)) {
        (Some(read), _) => read?,
        (None, (time, rest)) if let Ok(micros) = rfc_3339(time) => (micros, rest),
        // With no time there is no header, and a first word such as `Error:` is part of the text.
        (None, _) => return Ok(Message { text, ..Message::default() }),
    };
    let mut message = Message { time_micros: Some(time_micros), ..Message::default() };
    // A program on the server's own machine leaves the host's name out.
    let (first, after) = word(rest);
    if !first.is_empty() && !first.ends_with(':') && !first.contains('[') && !after.is_empty() {
        (message.hostname, rest) = (Some(first).filter(|name| *name != "-"), after);
    }
    if let Some((app_name, proc_id, after)) = tag(rest) {
        (message.app_name, message.proc_id, rest) = (Some(app_name), proc_id, after);
    }
    Ok(Message { text: rest, ..message })
}

/// Takes `sshd[812]: ` or `kernel: ` off the front of a text.
fn tag(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (name, rest) = text.split_at(text.find([' ', ':', '[']).filter(|end| *end > 0)?);
    let (proc_id, rest) = match rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((proc_id, rest)) if !proc_id.contains(' ') => (Some(proc_id), rest.strip_prefix(':').unwrap_or(rest)),
        _ => (None, rest.strip_prefix(':')?),
    };
    Some((name, proc_id, rest.strip_prefix(' ').unwrap_or(rest)))
}
