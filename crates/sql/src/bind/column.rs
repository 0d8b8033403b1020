//! Names in an expression: columns, the parameters of lambdas, aliases, and the fields and items in them.

use arrow::datatypes::{DataType, Field};
use datafusion_common::{Column, DFSchema};
use datafusion_expr::Expr;
use datafusion_expr::sqlparser::ast::{self, AccessExpr, Ident, Spanned, Subscript};
use tailrace_core::schema::{loose_name, type_name};
use tailrace_core::{PlanError, nearest};

use super::binder::Binder;
use super::word::{find, matches};
use crate::function;
use crate::function::structure::GET_FIELD;
use crate::types::Typed;

/// The key in a field's metadata that carries [`Typed::divides_exactly`] from one `select` to the next.
const DIVIDES_EXACTLY: &str = "divides exactly";

pub(crate) fn column(schema: &DFSchema, index: usize) -> Typed {
    let (column, field) = (Column::from(schema.qualified_field(index)), schema.field(index));
    let divides_exactly = field.metadata().contains_key(DIVIDES_EXACTLY);
    Typed { divides_exactly, ..Typed::new(column.into(), field.data_type().clone()) }
}

/// The column that a value becomes.
pub(crate) fn field_of(name: &str, value: &Typed) -> Field {
    let field = Field::new(name, value.kind.clone(), true);
    if value.divides_exactly { field.with_metadata([(DIVIDES_EXACTLY, "")]) } else { field }
}

impl Binder<'_> {
    /// The indexes of one relation's columns, or of all that need no qualifier.
    pub(crate) fn indexes(&self, qualifier: Option<&Ident>) -> Vec<usize> {
        let is_meant = |index: &usize| match qualifier {
            Some(word) => self.schema.qualified_field(*index).0.is_some_and(|name| matches(word, name.table())),
            None => !self.hidden.contains(index),
        };
        (0..self.schema.fields().len()).filter(is_meant).collect()
    }

    /// The index of a word that must be a column.
    pub(crate) fn index(&self, qualifier: Option<&Ident>, word: &Ident) -> Result<usize, PlanError> {
        let indexes = self.indexes(qualifier);
        let names: Vec<&String> = indexes.iter().map(|&index| self.schema.field(index).name()).collect();
        let mut sides = indexes.iter().zip(&names).filter(|(_, name)| matches(word, name));
        let side = |(index, _): (&usize, _)| self.schema.qualified_field(*index).0;
        if let Some(one) = sides.next().and_then(side)
            && let Some(other) = sides.filter_map(side).find(|other| *other != one)
        {
            let error = self.text.error(word.span, format_args!("both `{one}` and `{other}` have a column `{word}`"));
            return Err(error.hint(format_args!("write `{one}.{word}` or `{other}.{word}`")));
        }
        let Some(index) = find(self.text, word, &names)? else {
            let error = self.text.error(word.span, format_args!("there is no column `{}`", word.value));
            return Err(
                match names.iter().find(|name| loose_name(name) == loose_name(&word.value) && name.contains(' ')) {
                    Some(name) => error.hint(format_args!("did you mean `\"{name}\"`?")),
                    None if word.quote_style == Some('"')
                        && nearest(&word.value, names.iter().map(|name| name.as_str())).is_none() =>
                    {
                        error.hint(format_args!("double quotes name a column; for text, write '{}'", word.value))
                    }
                    None => error.suggest(&word.value, names),
                },
            );
        };
        Ok(indexes[index])
    }

    /// Whether `word` names a relation that is read.
    pub(crate) fn is_qualifier(&self, word: &Ident) -> bool {
        self.schema.iter().any(|(qualifier, _)| qualifier.is_some_and(|name| matches(word, name.table())))
    }

    pub(crate) fn is_column(&self, qualifier: Option<&Ident>, word: &Ident) -> bool {
        self.indexes(qualifier).into_iter().any(|index| matches(word, self.schema.field(index).name()))
    }

    /// What `words` name, such as `orders.place.city`.
    pub(super) fn path(&mut self, words: &[&Ident]) -> Result<Typed, PlanError> {
        let (root, used) = self.root(words)?;
        words[used..].iter().try_fold(root, |owner, word| self.member(owner, word))
    }

    /// What the first few of `words` name, and how many those are.
    pub(crate) fn root(&mut self, words: &[&Ident]) -> Result<(Typed, usize), PlanError> {
        if let Some((_, param)) = self.params.iter().rfind(|(name, _)| matches(words[0], &name.value)) {
            return Ok((param.clone(), 1));
        }
        // The stream may be named in two words, as `NAME.STREAM`.
        let at: usize = match *words {
            [stream, column, ..]
                if self.is_qualifier(stream)
                    && (self.is_column(Some(stream), column) || !self.is_column(None, stream)) =>
            {
                1
            }
            [owner, stream, _, ..] if self.is_qualifier(stream) && !self.is_column(None, owner) => 2,
            _ => 0,
        };
        let own =
            self.index(at.checked_sub(1).map(|before| words[before]), words[at]).map(|it| column(self.schema, it));
        // A column outranks an alias wherever it could be used.
        let is_usable = own.as_ref().is_ok_and(|own| self.keys.is_empty() || self.keys.contains(&own.expr));
        if words.len() == 1
            && !is_usable
            && !self.is_in_aggregate
            && let Some((_, value)) = self.aliases.iter().find(|(name, _)| matches(words[0], name))
        {
            return Ok((self.read(value.clone()), 1));
        }
        let is_own = own.is_ok() || self.is_column(None, words[0]);
        if let Some((value, used)) = self.scopes.as_mut().filter(|_| !is_own).and_then(|scopes| scopes.outer(words)) {
            return Ok((self.read(value), used));
        }
        let own = own?;
        if let (Expr::Column(column), false) = (&own.expr, self.is_in_aggregate) {
            self.mentions.push((column.clone(), words[at].span));
        }
        Ok((self.read(own), at + 1))
    }

    /// A field of a struct, or a key of a map or of JSON.
    pub(crate) fn member(&self, owner: Typed, word: &Ident) -> Result<Typed, PlanError> {
        match &owner.kind {
            DataType::Struct(fields) => {
                let names: Vec<&String> = fields.iter().map(|field| field.name()).collect();
                let Some(index) = find(self.text, word, &names)? else {
                    let error = self.text.error(word.span, format_args!("there is no field `{}`", word.value));
                    return Err(error.suggest(&word.value, names));
                };
                let name = Typed::of_scalar(names[index].as_str());
                function::call(GET_FIELD, [owner, name])
            }
            DataType::Map(..) | DataType::LargeUtf8 => {
                function::call("array_element", [owner, Typed::quote(&word.value)])
            }
            other => {
                Err(self.text.error(word.span, format_args!("{} has no field `{}`", type_name(other), word.value)))
            }
        }
    }

    /// `root.a[1].b`.
    pub(super) fn access(&mut self, root: &ast::Expr, chain: &[AccessExpr]) -> Result<Typed, PlanError> {
        let (mut value, rest) = match root {
            ast::Expr::Identifier(first) => {
                let dotted = chain.iter().map_while(|access| match access {
                    AccessExpr::Dot(ast::Expr::Identifier(word)) => Some(word),
                    _ => None,
                });
                let words = Vec::from_iter([first].into_iter().chain(dotted));
                (self.path(&words)?, &chain[words.len() - 1..])
            }
            _ => (self.bind(root)?, chain),
        };
        for access in rest {
            value = match access {
                AccessExpr::Dot(ast::Expr::Identifier(word)) => self.member(value, word)?,
                AccessExpr::Dot(other) => return Err(self.text.error(other.span(), "expected the name of a field")),
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    let key = self.bind(index)?;
                    match key.quoted().filter(|_| matches!(value.kind, DataType::Struct(_))) {
                        Some(name) => self.member(value, &Ident::with_span(index.span(), name))?,
                        None => function::call("array_element", [value, key])?,
                    }
                }
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride }) => {
                    let mut bound = |bound: &Option<ast::Expr>, end: i64| {
                        bound.as_ref().map_or(Ok(Typed::of_scalar(end)), |it| self.bind(it))
                    };
                    let mut args = vec![value, bound(lower_bound, 1)?, bound(upper_bound, -1)?];
                    args.extend(self.bind_all(stride)?);
                    function::call("array_slice", args)?
                }
            };
        }
        Ok(value)
    }
}
