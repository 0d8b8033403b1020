//! Messages to events: the envelope comes off, and Avro becomes JSON.

use std::collections::HashMap;
use std::sync::Arc;

use tailrace_core::format::TOMBSTONE;
use tailrace_core::{Error, Frames, Result};

use super::kind::{Kind, Row};
use super::tokens::{self, Members, NULL, member};
use crate::avro::connect::{Converter, Written};
use crate::values::excerpt;

/// Schemas are forgotten past this many, and read again as they are needed.
pub(super) const MAX_SCHEMAS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Op {
    Read,
    Insert,
    Update,
    Delete,
    Truncate,
    /// A message with no value, whose key is the event's `before`.
    Tombstone,
}

/// The parts of an event, each as the text of a JSON object.
pub(super) struct Event<'a> {
    pub op: Op,
    pub before: Option<&'a str>,
    pub after: Option<&'a str>,
    pub source: Option<&'a str>,
    pub types: Types,
}

/// What an event's schema says of its row, if it has one. The events of one schema share it.
pub(super) type Types = Option<Arc<Row>>;

pub(super) struct Events {
    avro: Option<Converter>,
    wants_source: bool,
    /// By the schema's id or text, and by whether it is a key's.
    registered: HashMap<(u32, bool), Result<(Written, Types)>, ahash::RandomState>,
    included: [HashMap<String, Types, ahash::RandomState>; 2],
    /// All that the last value had before its payload. That is most of a message, and seldom changes.
    last_head: Option<(String, Types)>,
}

/// A frame's message, and whether that is a tombstone's key.
fn unmarked(frame: &[u8]) -> (&[u8], bool) {
    frame.strip_prefix(TOMBSTONE).map_or((frame, false), |key| (key, true))
}

impl Events {
    pub fn new(avro: Option<Converter>, wants_source: bool) -> Self {
        Self { avro, wants_source, registered: HashMap::default(), included: Default::default(), last_head: None }
    }

    /// Does all that may have to wait. It comes before any of these frames is [read](Self::read).
    pub async fn prepare(&mut self, frames: &Frames) -> Result<()> {
        self.included.iter_mut().filter(|known| known.len() > MAX_SCHEMAS).for_each(HashMap::clear);
        // An id that was unknown may be known by now.
        let has_room = self.registered.len() <= MAX_SCHEMAS;
        self.registered.retain(|_, schema| has_room && schema.is_ok());
        let Some(avro) = &self.avro else { return Ok(()) };
        for (message, is_key) in frames.iter().map(unmarked) {
            if let Some((id, _)) = Converter::split(message)
                && !self.registered.contains_key(&(id, is_key))
            {
                let typed =
                    |written: Written| Ok((Kind::row(&written.connect_schema()?, is_key).map(Arc::new), written));
                match avro.schema(id).await.and_then(typed) {
                    Err(error) if !error.is_about_a_record() => return Err(error),
                    found => self.registered.insert((id, is_key), found.map(|(types, written)| (written, types))),
                };
            }
        }
        Ok(())
    }

    /// The event in a frame, unless that changes no row. `buffer` takes the JSON of an Avro message.
    pub fn read<'a>(&mut self, frame: &'a [u8], buffer: &'a mut String) -> Result<Option<Event<'a>>> {
        let (message, is_key) = unmarked(frame);
        let (payload, types) = match Converter::split(message).filter(|_| self.avro.is_some()) {
            Some((id, record)) => {
                let (written, types) = self.registered[&(id, is_key)].as_ref().map_err(Error::clone)?;
                if is_key && types.is_none() {
                    return Ok(Some(Event::tombstone(None, None)));
                }
                let is_part =
                    |name: &str| matches!(name, "op" | "before" | "after") || self.wants_source && name == "source";
                *buffer = written.to_json(record, |name| is_key || is_part(name))?;
                (Payload::of(buffer)?, types.clone())
            }
            None if self.avro.is_some() && !is_key && !message.is_empty() => {
                let why = "the message does not begin with a zero byte and a schema's id, as those of a `registry` do";
                return Err(Error::invalid(why));
            }
            None => match self.unwrap_json(message, is_key) {
                // Another converter wrote the key.
                Err(_) if is_key => (None, None),
                unwrapped => unwrapped?,
            },
        };
        match payload {
            _ if is_key => Ok(Some(Event::tombstone(payload.map(|payload| payload.text), types))),
            Some(payload) => event(&payload.members, types),
            None => Ok(None),
        }
    }

    fn unwrap_json<'a>(&mut self, message: &'a [u8], is_key: bool) -> Result<(Option<Payload<'a>>, Types)> {
        if message.first() == Some(&0) {
            return Err(Error::invalid("the message is not JSON: if it is Avro, give the format its `registry`"));
        }
        let text = simdutf8::basic::from_utf8(message).map_err(|_| Error::invalid("the message is not valid UTF-8"))?;
        if let Some((head, types)) = self.last_head.as_ref().filter(|_| !is_key)
            && let Some(payload) = text.strip_prefix(head).and_then(|rest| rest.strip_suffix('}'))
            && let Ok(payload @ Some(_)) = Payload::of(payload)
        {
            return Ok((payload, types.clone()));
        }
        let Some(outer) = Payload::of(text)? else { return Ok((None, None)) };
        let is_wrapper = |(key, _): &(_, _)| key == "schema" || key == "payload";
        let payload = outer.members.iter().find(|(key, _)| key == "payload").map(|(_, payload)| *payload);
        let Some(payload) = payload.filter(|_| outer.members.iter().all(is_wrapper)) else {
            return Ok((Some(outer), None));
        };
        let (schema, known) =
            (member(&outer.members, "schema").unwrap_or(NULL), &mut self.included[usize::from(is_key)]);
        let types = match known.get(schema) {
            Some(types) => types.clone(),
            None => {
                let types = Kind::row(&serde_json::from_str(schema).map_err(tokens::bad_json)?, is_key).map(Arc::new);
                known.entry(schema.to_owned()).or_insert(types).clone()
            }
        };
        if let ([_, (last, _)], false) = (&outer.members[..], is_key)
            && last == "payload"
        {
            self.last_head =
                text.strip_suffix('}').and_then(|it| it.strip_suffix(payload)).map(|it| (it.into(), types.clone()));
        }
        Ok((Payload::of(payload)?, types))
    }
}

struct Payload<'a> {
    text: &'a str,
    members: Members<'a>,
}

impl<'a> Payload<'a> {
    /// A file has a tombstone as null or as nothing.
    fn of(text: &'a str) -> Result<Option<Self>> {
        match text.trim_ascii() {
            "" | NULL => Ok(None),
            text => Ok(Some(Self { text, members: tokens::members(text)? })),
        }
    }
}

fn event<'a>(members: &Members<'a>, types: Types) -> Result<Option<Event<'a>>> {
    let Some(word) = member(members, "op") else {
        return Err(Error::invalid(
            "the message has no `op`, so it is no change event. Read events that a transform has flattened as `json` \
             or `avro`, and leave out the topics of heartbeats, transactions and schema changes",
        ));
    };
    let op = match word.trim_matches('"') {
        "r" => Op::Read,
        "c" => Op::Insert,
        "u" => Op::Update,
        "d" => Op::Delete,
        "t" => Op::Truncate,
        // A message that an application put in the log.
        "m" => return Ok(None),
        other => {
            let other = excerpt(other.as_bytes());
            return Err(Error::invalid(format_args!("its `op` is `{other}`, and none of `r`, `c`, `u`, `d` and `t`")));
        }
    };
    let part = |name| member(members, name);
    Ok(Some(Event { op, before: part("before"), after: part("after"), source: part("source"), types }))
}

impl<'a> Event<'a> {
    /// `key` is missing if it is no record, and so names no column.
    fn tombstone(key: Option<&'a str>, types: Types) -> Self {
        Self { op: Op::Tombstone, before: key, after: None, source: None, types }
    }

    /// The row that it writes or deletes. A truncate has none.
    pub fn row(&self) -> Result<&'a str> {
        match self.op {
            Op::Delete | Op::Tombstone => self.before.ok_or_else(|| Error::invalid("the delete has no `before`")),
            Op::Truncate => Ok("{}"),
            _ => self.after.ok_or_else(|| Error::invalid("the event has no `after`")),
        }
    }
}
