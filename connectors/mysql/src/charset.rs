//! Text in a column's character set, as UTF-8.
//!
//! MySQL's tables differ in places from the standard ones, so each set that is not Unicode is learned from the server.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use mysql_async::Conn;
use parking_lot::Mutex;
use tailrace_core::Result;

use crate::fault::Explain;
use crate::server::{text, texts};

pub(crate) enum Charset {
    Utf8,
    Utf16 { is_little_endian: bool },
    Utf32,
    Learned(Box<Learned>),
}

pub(crate) struct Learned {
    single_bytes: [Option<char>; 256],
    /// By their two or three bytes, as a big-endian number.
    longer: HashMap<u32, char>,
    extends_ascii: bool,
    is_gb18030: bool,
}

/// The character sets that have been met, by name.
#[derive(Default)]
pub(crate) struct Charsets(Mutex<BTreeMap<String, Arc<Charset>>>);

impl Charsets {
    /// `name` is that of a [parsed](crate::sql_type::SqlType) type.
    pub async fn get(&self, connection: &mut Conn, name: &str) -> Result<Arc<Charset>> {
        if let Some(known) = self.0.lock().get(name) {
            return Ok(known.clone());
        }
        let charset = match name {
            "utf8mb4" | "utf8mb3" | "utf8" | "binary" => Charset::Utf8,
            "utf16" | "ucs2" | "utf16le" => Charset::Utf16 { is_little_endian: name == "utf16le" },
            "utf32" => Charset::Utf32,
            _ => Charset::Learned(learn(connection, name).await.trying(&format!("read the character set {name}"))?),
        };
        Ok(self.0.lock().entry(name.to_owned()).or_insert(Arc::new(charset)).clone())
    }
}

async fn learn(connection: &mut Conn, name: &str) -> mysql_async::Result<Box<Learned>> {
    let query = format!("select maxlen from information_schema.character_sets where character_set_name = '{name}'");
    let longest = text(connection, &query).await?;
    let pairs = "union all select high.n * 256 + low.n from byte high, byte low where high.n > 127";
    let codes = match longest.as_str() {
        "1" => String::new(),
        // The two Japanese sets with three bytes begin those with 0x8F.
        "3" => format!("{pairs} union all select 0x8F0000 + high.n * 256 + low.n from byte high, byte low"),
        _ => pairs.to_owned(),
    };
    let query = format!(
        "with recursive byte (n) as (select 0 union all select n + 1 from byte where n < 255), \
         code (n) as (select n from byte {codes}) select n, convert(char(n using {name}) using utf8mb4) from code \
         where cast(char(n using {name}) as binary) = char(n)"
    );
    let (mut single_bytes, mut longer) = ([None; 256], HashMap::new());
    for row in texts(connection, &query).await? {
        let (Ok(code), Ok(letter)) = (row[0].parse::<u32>(), row[1].parse::<char>()) else { continue };
        match single_bytes.get_mut(code as usize) {
            _ if letter == '?' && code != u32::from(b'?') => {}
            Some(slot) => *slot = Some(letter),
            None => drop(longer.insert(code, letter)),
        }
    }
    let extends_ascii = (0..128u8).all(|byte| single_bytes[usize::from(byte)] == Some(char::from(byte)));
    Ok(Box::new(Learned { single_bytes, longer, extends_ascii, is_gb18030: name == "gb18030" }))
}

impl Charset {
    /// The text, which may be put in `buffer`, or `None` if some bytes are no character.
    pub fn decode<'a>(&self, bytes: &'a [u8], buffer: &'a mut String) -> Option<&'a str> {
        buffer.clear();
        match self {
            Self::Utf8 => return str::from_utf8(bytes).ok(),
            Self::Learned(set) if set.extends_ascii && bytes.is_ascii() => return str::from_utf8(bytes).ok(),
            Self::Learned(set) => {
                let mut rest = bytes;
                while !rest.is_empty() {
                    let (letter, length) = set.first(rest)?;
                    buffer.push(letter);
                    rest = &rest[length..];
                }
            }
            Self::Utf16 { is_little_endian } => {
                let (units, []) = bytes.as_chunks() else { return None };
                let unit = if *is_little_endian { u16::from_le_bytes } else { u16::from_be_bytes };
                for letter in char::decode_utf16(units.iter().copied().map(unit)) {
                    buffer.push(letter.ok()?);
                }
            }
            Self::Utf32 => {
                let (units, []) = bytes.as_chunks() else { return None };
                for unit in units {
                    buffer.push(char::from_u32(u32::from_be_bytes(*unit))?);
                }
            }
        }
        Some(buffer)
    }
}

impl Learned {
    /// The first character, and its length.
    fn first(&self, bytes: &[u8]) -> Option<(char, usize)> {
        if let Some(letter) = self.single_bytes[usize::from(bytes[0])] {
            return Some((letter, 1));
        }
        let code = |length: usize| Some(bytes.get(..length)?.iter().fold(0, |code, byte| code << 8 | u32::from(*byte)));
        let known = [2, 3].into_iter().find_map(|length| Some((*self.longer.get(&code(length)?)?, length)));
        known.or_else(|| {
            let four = bytes.get(..4).filter(|_| self.is_gb18030)?;
            Some((encoding_rs::GB18030.decode_without_bom_handling_and_without_replacement(four)?.parse().ok()?, 4))
        })
    }
}
