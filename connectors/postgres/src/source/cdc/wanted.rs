//! Which tables a source follows.

use glob::Pattern;
use tailrace_core::PlanError;

use crate::name::TableName;

pub(in crate::source) enum Wanted {
    Table(TableName),
    Tables { include: Vec<NamePattern>, exclude: Vec<NamePattern> },
}

/// A table's name in which `*` stands for any characters.
pub(in crate::source) struct NamePattern {
    pub(super) written: TableName,
    /// With none, it matches in the schemas of the search path.
    schema: Option<Pattern>,
    table: Pattern,
}

/// A table that a pattern may match.
pub(super) struct Candidate {
    pub schema: String,
    pub table: String,
    pub is_in_search_path: bool,
}

impl Wanted {
    pub(in crate::source) fn parse(include: &[String], exclude: &[String]) -> Result<Self, PlanError> {
        let parse = |option: &str, patterns: &[String]| {
            let patterns = patterns.iter().enumerate();
            let patterns =
                patterns.map(|(index, it)| NamePattern::parse(it).map_err(|error| error.at(index).at(option)));
            patterns.collect::<Result<Vec<_>, _>>()
        };
        if include.is_empty() {
            return Err(PlanError::new("it names no table")
                .hint("write `[public.*]` for all of a schema")
                .at("tables"));
        }
        Ok(Self::Tables { include: parse("tables", include)?, exclude: parse("exclude", exclude)? })
    }

    pub(super) fn is_one_table(&self) -> bool {
        matches!(self, Self::Table(_))
    }
}

impl NamePattern {
    fn parse(written: &str) -> Result<Self, PlanError> {
        let written = TableName::parse(written)?;
        let pattern = |name: &str| {
            let mut pattern = Vec::from_iter(name.split('*').map(Pattern::escape)).join("*");
            while pattern.contains("**") {
                pattern = pattern.replace("**", "*");
            }
            Pattern::new(&pattern).map_err(PlanError::new)
        };
        Ok(Self { schema: written.schema().map(pattern).transpose()?, table: pattern(written.table())?, written })
    }

    /// Whether it names one table.
    pub(super) fn is_exact(&self) -> bool {
        !self.written.schema().into_iter().chain([self.written.table()]).any(|name| name.contains('*'))
    }

    pub(super) fn matches(&self, candidate: &Candidate) -> bool {
        self.table.matches(&candidate.table)
            && self.schema.as_ref().map_or(candidate.is_in_search_path, |schema| schema.matches(&candidate.schema))
    }
}
