//! One line of a container's log.
//!
//! ```text
//! 2024-03-04T09:30:00.123456789Z stdout F paid                                      CRI; `P` marks a partial line
//! {"log":"paid\n","stream":"stdout","time":"2024-03-04T09:30:00.123456789Z"}    Docker; a partial line has no `\n`
//! ```

use std::borrow::Cow;

use serde::Deserialize;
use tailrace_core::{Error, Result};

pub(super) const STREAMS: [&str; 2] = ["stdout", "stderr"];

pub(super) struct Line<'a> {
    pub time: &'a str,
    /// Its index in [`STREAMS`].
    pub stream: usize,
    /// Whether the stream's next line continues it.
    pub is_partial: bool,
    /// Without a line end.
    pub text: Cow<'a, [u8]>,
}

#[derive(Deserialize)]
struct Docker<'a> {
    #[serde(default)]
    log: String,
    stream: &'a str,
    time: &'a str,
}

fn stream_index(name: &[u8]) -> Option<usize> {
    STREAMS.iter().position(|stream| stream.as_bytes() == name)
}

impl<'a> Line<'a> {
    /// `None` if it is in neither form.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.starts_with(b"{") { Self::of_docker(line) } else { Self::of_cri(line) }
    }

    fn of_docker(line: &'a [u8]) -> Option<Self> {
        let Docker { log, stream, time } = serde_json::from_slice(line).ok()?;
        let mut text = log.into_bytes();
        let is_partial = text.pop_if(|last| *last == b'\n').is_none();
        // A container with a terminal ends its lines with CRLF.
        text.pop_if(|last| *last == b'\r' && !is_partial);
        Some(Self { time, stream: stream_index(stream.as_bytes())?, is_partial, text: text.into() })
    }

    fn of_cri(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(4, |byte| *byte == b' ');
        let (time, stream) = (str::from_utf8(fields.next()?).ok()?, stream_index(fields.next()?)?);
        // Further tags may follow a colon.
        let is_partial = match fields.next()? {
            [b'P'] | [b'P', b':', ..] => true,
            [b'F'] | [b'F', b':', ..] => false,
            _ => return None,
        };
        Some(Self { time, stream, is_partial, text: fields.next().unwrap_or_default().into() })
    }
}

/// Appends the message that some lines of one stream make. `begin` sees the first line before that.
pub(super) fn join(lines: &[u8], out: &mut Vec<u8>, mut begin: impl FnMut(&Line<'_>, &mut Vec<u8>)) -> Result<()> {
    let mut previous = None;
    for line in lines.trim_ascii_start().split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty()) {
        let line = Line::parse(line).ok_or_else(|| {
            Error::invalid(
                "the line is neither Docker's JSON nor CRI's `TIME stdout F TEXT`: check the source's `format`",
            )
        })?;
        match previous.replace((line.stream, line.is_partial)) {
            None => begin(&line, out),
            Some((stream, _)) if stream != line.stream => {
                return Err(Error::invalid("the record has lines of both `stdout` and `stderr`"));
            }
            Some((_, is_partial)) => out.extend((!is_partial).then_some(b'\n')),
        }
        out.extend_from_slice(&line.text);
    }
    Ok(())
}
