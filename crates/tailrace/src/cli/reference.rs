//! `tailrace reference`: what `describe` says of every operator, as one Markdown page.

use std::io::{self, Write};

use serde_json::Value;
use tailrace_core::options::schema_of;
use tailrace_core::{Kind, Registry};

use super::console::printed;
use super::described::{Described, description};
use super::failure::Failure;
use crate::plan::{Settings, shared_options};

const OPENING: &str = "\
# Reference

<!-- Written by `tailrace reference` from the structs that read the options. Change their doc comments, not this page. -->

Every option of a pipeline file. `tailrace describe KIND TYPE` prints one section. A dotted name is an option within a
map, and `N` stands for an item of a list. A length of time is written as `500ms`, `10s` or `1h`, and a size as `64KiB`
or `128MiB`.
";

pub(super) fn print(registry: &Registry) -> Result<(), Failure> {
    printed(page(registry, &mut io::stdout().lock()))
}

fn page(registry: &Registry, out: &mut impl Write) -> io::Result<()> {
    let mut entries: Vec<_> = registry.entries().iter().collect();
    entries.sort_by_key(|entry| (entry.kind, entry.name));
    let kinds = || entries.chunk_by(|one, other| one.kind == other.kind).map(|alike| (alike[0].kind, alike));

    writeln!(out, "{OPENING}\n| Kind | Types |\n|---|---|")?;
    for (kind, alike) in kinds() {
        let links = alike.iter().map(|entry| format!("[`{0}`](#{0}-{kind})", entry.name));
        writeln!(out, "| {kind} | {} |", Vec::from_iter(links).join(", "))?;
    }
    writeln!(out, "\n## The top level")?;
    table(&schema_of::<Settings>(), out)?;
    for (kind, alike) in kinds() {
        writeln!(out, "\n## Every {kind}")?;
        match shared_options(kind) {
            Some(shared) => table(&shared, out)?,
            None if kind == Kind::Function => writeln!(out, "\nA query calls one by its key under `functions`.")?,
            None => writeln!(out, "\nA {kind} is its name, or a map of its `type` and its options.")?,
        }
        for entry in alike {
            let schema = (entry.schema)();
            writeln!(out, "\n### `{}` {kind}\n\n{}", entry.name, description(&schema))?;
            table(&schema, out)?;
        }
    }
    Ok(())
}

fn table(schema: &Value, out: &mut impl Write) -> io::Result<()> {
    let options = Described::options(schema, "");
    if !options.is_empty() {
        writeln!(out, "\n| Option | Type | Default | Meaning |\n|---|---|---|---|")?;
    }
    options.into_iter().try_for_each(|option| {
        let kind = Vec::from_iter(std::iter::once(option.kind).chain(option.range)).join(", ");
        let default = if option.is_required { "required".to_owned() } else { option.default.unwrap_or_default() };
        let cells = [format!("`{}`", option.name), kind, default, option.paragraphs.join(" ")];
        writeln!(out, "| {} |", cells.map(|cell| cell.trim().replace('|', "\\|")).join(" | "))
    })
}
