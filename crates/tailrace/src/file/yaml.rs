//! YAML to a [`Tree`], refusing what would parse but cannot be what its writer meant.

use std::collections::HashMap;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError, Span, StrInput};

use super::mistake::Mistake;
use super::tree::{Content, Entries, Entry, Place, Tree};

pub(super) const MAX_DEPTH: usize = 64;
/// The most that a file may come to once its aliases are copied.
const MAX_EXPANDED_BYTES: usize = 64 << 20;

/// Parses `text`, which is the one at `whole`.
pub(super) fn parse(text: &str, whole: &Place) -> Result<Tree, Mistake> {
    let mut reader = Reader {
        events: Parser::new_from_str(text),
        text,
        id: whole.text,
        lines: std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect(),
        last: (0, 0, 0),
        anchors: HashMap::new(),
        expanded_bytes: 0,
    };
    let mut root = Tree { place: whole.clone(), content: Content::Nothing };
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(root),
            (Event::DocumentStart(_), start) => {
                let first = reader.next()?;
                let document = reader.value(first, 0)?;
                match (&root.content, &document.content) {
                    (_, Content::Nothing) => {}
                    (Content::Nothing, _) => root = document,
                    _ => {
                        let mistake = Mistake::new(&start, "a pipeline file holds one YAML document");
                        return Err(mistake.hint("remove this line, or `include` the rest from another file"));
                    }
                }
            }
            _ => {}
        }
    }
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    text: &'a str,
    id: usize,
    /// Where each line starts.
    lines: Vec<usize>,
    /// The line, column and byte last looked up, so that one long line is not walked again for each value.
    last: (usize, usize, usize),
    /// Each anchored value, with its expanded size.
    anchors: HashMap<usize, (Tree, usize)>,
    expanded_bytes: usize,
}

impl<'a> Reader<'a> {
    fn byte(&mut self, marker: Marker) -> usize {
        let (line, column) = (marker.line(), marker.col());
        let (from, skip) = match self.last {
            (last_line, last_column, byte) if last_line == line && last_column <= column => {
                (byte, column - last_column)
            }
            _ => (self.lines.get(line.saturating_sub(1)).copied().unwrap_or(self.text.len()), column),
        };
        let byte = self.text[from..].char_indices().nth(skip).map_or(self.text.len(), |(at, _)| from + at);
        self.last = (line, column, byte);
        byte
    }

    fn place(&mut self, span: Span) -> Place {
        let start = self.byte(span.start);
        Place { text: self.id, bytes: start..self.byte(span.end).max(start) }
    }

    fn next(&mut self) -> Result<(Event<'a>, Place), Mistake> {
        match self.events.next() {
            Some(Ok((event, span))) => Ok((event, self.place(span))),
            Some(Err(error)) => Err(self.syntax(&error)),
            None => Ok((Event::StreamEnd, Place { text: self.id, bytes: self.text.len()..self.text.len() })),
        }
    }

    fn syntax(&mut self, error: &ScanError) -> Mistake {
        let place = self.place(Span::empty(*error.marker()));
        let mistake = Mistake::new(&place, format_args!("this is not valid YAML: {}", error.info()));
        let mut lines = self.text.lines().skip(error.marker().line().saturating_sub(1));
        let (line, next) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
        let indented_with = |space| [line, next].iter().any(|line| line.trim_start_matches(' ').starts_with(space));
        mistake.hint(match line {
            _ if indented_with('\t') => "indent with spaces, not tabs",
            _ if line.contains('\u{a0}') => NO_BREAK_SPACE,
            _ if line.contains(CURLY_QUOTES) => STRAIGHTEN,
            _ if error.info().contains("escape") => "a `\\` starts an escape in double quotes: use single quotes",
            _ if line.contains("${") => "between braces or brackets, put a value with `${…}` in quotes",
            _ => "check the indentation, and put a value in quotes if it has `: `, `[`, `{` or `*`",
        })
    }

    fn grow(&mut self, bytes: usize, place: &Place) -> Result<(), Mistake> {
        self.expanded_bytes += bytes;
        if self.expanded_bytes > MAX_EXPANDED_BYTES {
            let limit = MAX_EXPANDED_BYTES >> 20;
            return Err(Mistake::new(place, format_args!("this file and its aliases expand to over {limit} MiB")));
        }
        Ok(())
    }

    fn value(&mut self, (event, place): (Event<'a>, Place), depth: usize) -> Result<Tree, Mistake> {
        let too_deep = || Mistake::new(&place, format_args!("values may nest {MAX_DEPTH} deep at most"));
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let before = self.expanded_bytes;
        self.grow(size_of::<Entry>(), &place)?;
        let (anchor, content) = match event {
            Event::Alias(anchor) => {
                let Some((tree, size)) = self.anchors.get(&anchor).cloned() else {
                    return Err(Mistake::new(&place, "an alias cannot be used inside its own anchor"));
                };
                self.grow(size, &place)?;
                return if depth + height(&tree) > MAX_DEPTH { Err(too_deep()) } else { Ok(tree) };
            }
            Event::Scalar(_, _, _, Some(tag))
            | Event::SequenceStart(_, Some(tag))
            | Event::MappingStart(_, Some(tag))
                if !tag.is_yaml_core_schema() =>
            {
                let mistake = Mistake::new(&place, "a pipeline file has no YAML tags");
                return Err(mistake.hint("put a value that starts with `!` in quotes"));
            }
            Event::Scalar(text, style, anchor, tag) => {
                self.grow(text.len(), &place)?;
                (anchor, scalar(text.into_owned(), style == ScalarStyle::Plain && tag.is_none(), &place)?)
            }
            Event::SequenceStart(anchor, _) => (anchor, self.list(depth + 1)?),
            Event::MappingStart(anchor, _) => (anchor, self.map(depth + 1)?),
            _ => return Err(Mistake::new(&place, "expected a value")),
        };
        let tree = Tree { place, content };
        if anchor != 0 {
            self.anchors.insert(anchor, (tree.clone(), self.expanded_bytes - before));
        }
        Ok(tree)
    }

    fn list(&mut self, depth: usize) -> Result<Content, Mistake> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Content::List(items)),
                item => items.push(self.value(item, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Content, Mistake> {
        let mut entries = Entries::new();
        loop {
            let (name, key) = match self.next()? {
                (Event::MappingEnd, _) => return merge(entries).map(Content::Map),
                (Event::Scalar(name, style, ..), key) => {
                    self.grow(name.len(), &key)?;
                    if style == ScalarStyle::Plain {
                        refuse_typography(&name, &key)?;
                    }
                    (name.into_owned(), key)
                }
                (_, key) => {
                    let mistake = Mistake::new(&key, "a key must be text");
                    return Err(mistake.hint("put a value that starts with `{` or `[` in quotes"));
                }
            };
            let event = self.next()?;
            let mut value = self.value(event, depth)?;
            if let Content::Nothing = value.content {
                if rejoin_decimal(&mut entries, &name, &key) {
                    continue;
                }
                // The option `null` says how a file spells null, and `null` is a likely answer.
                if name == "null" && self.text.get(value.place.bytes.clone()) == Some("null") {
                    value.content = Content::Scalar { text: "null".to_owned(), bare: false };
                }
            }
            if let Some(first) = entries.get(&name) {
                return Err(Mistake::repeated(&name, &key, &first.key));
            }
            entries.insert(name, Entry { key, value });
        }
    }
}

const CURLY_QUOTES: [char; 6] = ['“', '”', '„', '‘', '’', '«'];
const STRAIGHTEN: &str = "replace the curly quotes with straight ones";
const NO_BREAK_SPACE: &str = "replace the no-break spaces with plain ones";

/// Word processors and web pages swap quotes and spaces for characters that YAML would take as part of the text.
fn refuse_typography(bare: &str, place: &Place) -> Result<(), Mistake> {
    if bare.starts_with(CURLY_QUOTES) {
        return Err(Mistake::new(place, "YAML does not take curly quotes as quotes").hint(STRAIGHTEN));
    }
    if bare.starts_with('\u{a0}') || bare.ends_with('\u{a0}') || bare.contains(":\u{a0}") {
        return Err(Mistake::new(place, "YAML does not take a no-break space as a space").hint(NO_BREAK_SPACE));
    }
    Ok(())
}

fn scalar(text: String, bare: bool, place: &Place) -> Result<Content, Mistake> {
    if bare {
        refuse_typography(&text, place)?;
    }
    Ok(if bare && ["", "~", "null"].contains(&text.as_str()) {
        Content::Nothing
    } else {
        Content::Scalar { text, bare }
    })
}

fn height(tree: &Tree) -> usize {
    match &tree.content {
        Content::List(items) => 1 + items.iter().map(height).max().unwrap_or(0),
        Content::Map(entries) => 1 + entries.values().map(|entry| height(&entry.value)).max().unwrap_or(0),
        _ => 0,
    }
}

/// To YAML, the comma in `{price: decimal(10,2)}` starts a key `2)`. Puts such a key back on the value before it.
fn rejoin_decimal(entries: &mut Entries, name: &str, key: &Place) -> bool {
    let Some((_, Entry { value: Tree { place, content: Content::Scalar { text, bare: true } }, .. })) =
        entries.last_mut()
    else {
        return false;
    };
    let digit = |c: char| c.is_ascii_digit();
    let split = text.trim_end_matches(digit).ends_with('(') && name.trim_start_matches(digit).starts_with(')');
    if split {
        *text = format!("{text},{name}");
        place.bytes.end = key.bytes.end;
    }
    split
}

/// Applies the merge key: `<<: *defaults` gives the entries that the map lacks.
fn merge(mut entries: Entries) -> Result<Entries, Mistake> {
    let defaults = match entries.shift_remove("<<").map(|entry| entry.value) {
        Some(Tree { content: Content::List(maps), .. }) => maps,
        other => other.into_iter().collect(),
    };
    for map in defaults {
        let Content::Map(map) = map.content else {
            return Err(Mistake::new(&map.place, "`<<` takes a map, or a list of maps"));
        };
        for (name, entry) in map {
            entries.entry(name).or_insert(entry);
        }
    }
    Ok(entries)
}
