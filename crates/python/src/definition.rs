//! The head of a Python function, as its file spells it.

use arrow::datatypes::DataType;
use tailrace_core::PlanError;
use tailrace_core::function::Argument;

use crate::annotation::Annotation;
use crate::tokens::Token::{self, Mark, Unindented, Word};
use crate::tokens::{split, split_once, tokens};

#[derive(Default)]
pub(crate) struct Definition {
    parameters: Vec<Parameter>,
    /// Whether it takes no arguments but those. A decorator may change that, and so may `*args`.
    is_exact: bool,
    pub result: Option<DataType>,
}

struct Parameter {
    name: String,
    annotation: Annotation,
    role: Role,
    is_required: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Positional,
    /// `*args`.
    Rest,
    Keyword,
}

impl Definition {
    /// Of a name that the file imports, assigns or defines in a block, nothing is known until it runs.
    pub fn find(source: &str, name: &str) -> Result<Self, PlanError> {
        let tokens = tokens(source);
        let (mut found, mut others, mut is_decorated) = (None, Vec::new(), false);
        for statement in tokens.split(|token| *token == Unindented) {
            match statement {
                [Word("def"), Word(own), Mark('('), rest @ ..] if *own == name => {
                    found = Self::read(rest, is_decorated)
                }
                [Word("def"), Word(other), ..] => others.push(*other),
                [Word("async"), Word("def"), Word(own), ..] if *own == name => {
                    let error = PlanError::new(format_args!("`{name}` is `async`"));
                    return Err(error.hint("call it from a plain function, with `asyncio.run`"));
                }
                [Word(own), Mark('=' | ':'), ..] if *own == name => found = None,
                _ => {}
            }
            is_decorated = statement.first() == Some(&Mark('@'));
        }
        let imports_all = tokens.windows(2).any(|pair| matches!(pair, [Word("import"), Mark('*')]));
        if !tokens.contains(&Word(name)) && !imports_all {
            return Err(PlanError::new(format_args!("the file defines no function `{name}`")).suggest(name, others));
        }
        Ok(found.unwrap_or_default())
    }

    /// `head` begins after the bracket that opens the parameters.
    fn read(head: &[Token<'_>], is_decorated: bool) -> Option<Self> {
        let (written, after) = split_once(head, ')')?;
        let result = match split_once(after, ':')?.0 {
            [Mark('-'), Mark('>'), annotation @ ..] => Annotation::read(annotation).kind,
            _ => None,
        };
        let (mut parameters, mut role, mut is_exact) = (Vec::new(), Role::Positional, !is_decorated);
        for written in split(written, ',') {
            let (written, is_required) = split_once(written, '=').map_or((written, true), |(own, _)| (own, false));
            let (name, annotation) = split_once(written, ':').unwrap_or((written, &[][..]));
            let annotation = Annotation::read(annotation);
            match name {
                [Word(name)] => parameters.push(Parameter { name: (*name).to_owned(), annotation, role, is_required }),
                [Mark('/')] => {}
                [Mark('*')] => role = Role::Keyword,
                [Mark('*'), Word(_)] => {
                    parameters.push(Parameter {
                        name: String::new(),
                        annotation,
                        role: Role::Rest,
                        is_required: false,
                    });
                    role = Role::Keyword;
                }
                _ => is_exact = false,
            }
        }
        Some(Self { parameters, is_exact, result: result.filter(|kind| !kind.is_null()) })
    }

    /// The name and the annotation of the parameter that each argument goes to, as far as they are known.
    pub fn meet(&self, function: &str, arguments: &[Argument]) -> Result<Vec<(&str, Annotation)>, PlanError> {
        let with_role = |role: Role| self.parameters.iter().filter(move |parameter| parameter.role == role);
        let mut met = Vec::<(&str, Annotation)>::new();
        for (place, argument) in arguments.iter().enumerate() {
            let parameter = match &argument.name {
                Some(name) => self.parameters.iter().find(|parameter| parameter.name == *name),
                None => with_role(Role::Positional).nth(place).or_else(|| with_role(Role::Rest).next()),
            };
            let is_repeated = |own: &Parameter| own.role != Role::Rest && met.iter().any(|(name, _)| *name == own.name);
            match (parameter, &argument.name) {
                (Some(own), _) if is_repeated(own) => {
                    return Err(PlanError::new(format_args!("`{}` of `{function}` is given twice", own.name)));
                }
                (Some(own), _) => met.push((own.name.as_str(), own.annotation.clone())),
                (None, _) if !self.is_exact => met.push(("", Annotation::default())),
                (None, Some(name)) => {
                    let error = PlanError::new(format_args!("`{function}` has no parameter `{name}`"));
                    return Err(error.suggest(name, self.parameters.iter().map(|parameter| &parameter.name)));
                }
                (None, None) => return Err(self.misfit(format!("`{function}` is given too many arguments"))),
            }
        }
        let mut required = self.parameters.iter().filter(|parameter| parameter.is_required && self.is_exact);
        match required.find(|parameter| met.iter().all(|(name, _)| *name != parameter.name)) {
            Some(missing) => Err(self.misfit(format!("`{function}` is given no `{}`", missing.name))),
            None => Ok(met),
        }
    }

    fn misfit(&self, message: String) -> PlanError {
        let names = Vec::from_iter(self.parameters.iter().map(|parameter| parameter.name.as_str()));
        PlanError::new(message).hint(format_args!("it takes ({})", names.join(", ")))
    }
}
