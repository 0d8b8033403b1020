//! Thrift's binary protocol, as a tree of values.
//!
//! No field needs a declaration to be read and written again, so a table that is altered keeps all that a newer
//! metastore put in it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use bytes::BufMut;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt};

const STOP: u8 = 0;
const BOOL: u8 = 2;
const BYTE: u8 = 3;
const DOUBLE: u8 = 4;
const I16: u8 = 6;
const I32: u8 = 8;
const I64: u8 = 10;
const TEXT: u8 = 11;
const STRUCT: u8 = 12;
const MAP: u8 = 13;
const SET: u8 = 14;
const LIST: u8 = 15;
const UUID: u8 = 16;

/// A message starts with the protocol's version and its own kind.
const CALL: u32 = 0x8001_0001;
const REPLY: u32 = 0x8001_0002;
const EXCEPTION: u32 = 0x8001_0003;

/// The limits of Thrift's own libraries.
const MAX_DEPTH: usize = 64;
const MAX_LENGTH: u32 = 100 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    /// A number, a boolean or a UUID, with its type.
    Fixed(u8, Vec<u8>),
    Text(Vec<u8>),
    Struct(Struct),
    /// The types of its keys and values, and its entries.
    Map([u8; 2], Vec<[Value; 2]>),
    /// Whether it is a list or a set, the type of its items, and those.
    List(u8, u8, Vec<Value>),
}

/// Fields by their numbers. One that is absent, or of another type, reads as empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Struct(BTreeMap<i16, Value>);

impl Value {
    pub(super) fn structs(items: impl IntoIterator<Item = Struct>) -> Self {
        Self::List(LIST, STRUCT, items.into_iter().map(Self::Struct).collect())
    }

    pub(super) fn texts<'a>(items: impl IntoIterator<Item = &'a str>) -> Self {
        Self::List(LIST, TEXT, items.into_iter().map(Self::from).collect())
    }

    pub(super) fn numbers(items: &[i32]) -> Self {
        Self::List(LIST, I32, items.iter().copied().map(Self::from).collect())
    }

    pub(super) fn properties(entries: &[(&str, &str)]) -> Self {
        Self::Map([TEXT; 2], entries.iter().map(|(key, value)| [(*key).into(), (*value).into()]).collect())
    }

    pub(super) fn text(&self) -> &str {
        if let Self::Text(bytes) = self { str::from_utf8(bytes).unwrap_or_default() } else { "" }
    }

    pub(super) fn fields(&self) -> &Struct {
        if let Self::Struct(fields) = self { fields } else { &EMPTY }
    }

    fn kind(&self) -> u8 {
        match self {
            Self::Fixed(kind, _) | Self::List(kind, ..) => *kind,
            Self::Text(_) => TEXT,
            Self::Struct(_) => STRUCT,
            Self::Map(..) => MAP,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Fixed(_, bytes) => out.put_slice(bytes),
            Self::Text(bytes) => {
                out.put_u32(bytes.len() as u32);
                out.put_slice(bytes);
            }
            Self::Struct(fields) => {
                for (number, value) in &fields.0 {
                    out.put_u8(value.kind());
                    out.put_i16(*number);
                    value.write(out);
                }
                out.put_u8(STOP);
            }
            Self::Map(kinds, entries) => {
                out.put_slice(kinds);
                out.put_u32(entries.len() as u32);
                entries.iter().flatten().for_each(|value| value.write(out));
            }
            Self::List(_, kind, items) => {
                out.put_u8(*kind);
                out.put_u32(items.len() as u32);
                items.iter().for_each(|value| value.write(out));
            }
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Fixed(BOOL, vec![value.into()])
    }
}

impl From<i32> for Value {
    fn from(value: i32) -> Self {
        Self::Fixed(I32, value.to_be_bytes().into())
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Fixed(I64, value.to_be_bytes().into())
    }
}

impl From<Struct> for Value {
    fn from(fields: Struct) -> Self {
        Self::Struct(fields)
    }
}

static EMPTY: Struct = Struct::new();

impl Struct {
    pub(super) const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(super) fn with(mut self, number: i16, value: impl Into<Value>) -> Self {
        self.0.insert(number, value.into());
        self
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (i16, &Value)> {
        self.0.iter().map(|(number, value)| (*number, value))
    }

    pub(super) fn is(&self, number: i16, value: impl Into<Value>) -> bool {
        self.0.get(&number) == Some(&value.into())
    }

    pub(super) fn text(&self, number: i16) -> &str {
        self.0.get(&number).map_or("", Value::text)
    }

    pub(super) fn fields(&self, number: i16) -> &Self {
        self.0.get(&number).map_or(&EMPTY, Value::fields)
    }

    pub(super) fn list(&self, number: i16) -> &[Value] {
        if let Some(Value::List(.., items)) = self.0.get(&number) { items } else { &[] }
    }

    pub(super) fn long(&self, number: i16) -> Option<i64> {
        let Some(Value::Fixed(I64, bytes)) = self.0.get(&number) else { return None };
        bytes[..].try_into().ok().map(i64::from_be_bytes)
    }

    /// The entries of a map of texts.
    pub(super) fn properties(&self, number: i16) -> impl Iterator<Item = (&str, &str)> {
        let entries = if let Some(Value::Map(_, entries)) = self.0.get(&number) { &entries[..] } else { &[] };
        entries.iter().map(|[key, value]| (key.text(), value.text()))
    }

    /// What a map of texts has for `key`.
    pub(super) fn property(&self, number: i16, key: &str) -> Option<&str> {
        self.properties(number).find(|(other, _)| *other == key).map(|(_, value)| value)
    }
}

pub(super) enum Answer {
    /// The result as field 0, or else one of the exceptions that the method declares.
    Reply(Struct),
    /// The server could not make the call: a message and a code, as fields 1 and 2.
    Exception(Struct),
}

/// The bytes of a call. Calls never overlap, so they need no sequence number.
pub(super) fn call(method: &str, arguments: Struct) -> Vec<u8> {
    let mut out = CALL.to_be_bytes().to_vec();
    [method.into(), 0.into(), Value::Struct(arguments)].iter().for_each(|value| value.write(&mut out));
    out
}

/// Fails as [`ErrorKind::InvalidData`] if the bytes are not of this protocol.
pub(super) async fn answer<R: AsyncRead + Unpin + Send>(input: &mut R) -> io::Result<Answer> {
    let kind = match input.read_u32().await? {
        REPLY => Answer::Reply,
        EXCEPTION => Answer::Exception,
        _ => return Err(ErrorKind::InvalidData.into()),
    };
    for method_and_sequence in [TEXT, I32] {
        read(input, method_and_sequence, 0).await?;
    }
    Ok(kind(read_struct(input, 0).await?))
}

async fn read_struct<R: AsyncRead + Unpin + Send>(input: &mut R, depth: usize) -> io::Result<Struct> {
    let mut fields = Struct::new();
    loop {
        match input.read_u8().await? {
            STOP => return Ok(fields),
            kind => fields.0.insert(input.read_i16().await?, read(input, kind, depth + 1).await?),
        };
    }
}

fn read<R: AsyncRead + Unpin + Send>(input: &mut R, kind: u8, depth: usize) -> BoxFuture<'_, io::Result<Value>> {
    let value = async move {
        Ok(match kind {
            _ if depth > MAX_DEPTH => return Err(ErrorKind::InvalidData.into()),
            BOOL | BYTE => Value::Fixed(kind, read_bytes(input, 1).await?),
            I16 => Value::Fixed(kind, read_bytes(input, 2).await?),
            I32 => Value::Fixed(kind, read_bytes(input, 4).await?),
            I64 | DOUBLE => Value::Fixed(kind, read_bytes(input, 8).await?),
            UUID => Value::Fixed(kind, read_bytes(input, 16).await?),
            TEXT => {
                let length = read_length(input).await?;
                Value::Text(read_bytes(input, length).await?)
            }
            STRUCT => Value::Struct(read_struct(input, depth).await?),
            MAP => {
                let (key, value, mut entries) = (input.read_u8().await?, input.read_u8().await?, Vec::new());
                for _ in 0..read_length(input).await? {
                    entries.push([read(input, key, depth + 1).await?, read(input, value, depth + 1).await?]);
                }
                Value::Map([key, value], entries)
            }
            SET | LIST => {
                let (item, mut items) = (input.read_u8().await?, Vec::new());
                for _ in 0..read_length(input).await? {
                    items.push(read(input, item, depth + 1).await?);
                }
                Value::List(kind, item, items)
            }
            _ => return Err(ErrorKind::InvalidData.into()),
        })
    };
    value.boxed()
}

async fn read_length<R: AsyncRead + Unpin>(input: &mut R) -> io::Result<usize> {
    match input.read_u32().await? {
        length @ ..=MAX_LENGTH => Ok(length as usize),
        _ => Err(ErrorKind::InvalidData.into()),
    }
}

async fn read_bytes<R: AsyncRead + Unpin>(input: &mut R, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    input.read_exact(&mut bytes).await?;
    Ok(bytes)
}
