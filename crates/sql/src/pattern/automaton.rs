//! A pattern as a nondeterministic automaton, in which each edge takes one row.
//!
//! ```text
//! a b+ c      start ──a──▶ ○ ──b──▶ ○ ──c, unless b──▶ ◎
//!                                   ╰─b─╯
//! ```
//!
//! As in Flink, a greedy quantifier gives no row back: the edges that leave it refuse a row which it could take.

use datafusion_expr::sqlparser::ast::{Ident, MatchRecognizePattern, MatchRecognizeSymbol, RepetitionQuantifier};
use tailrace_core::PlanError;

use crate::bind::word::matches;
use crate::limits::too_big;

/// The most edges and guards that a pattern may have, with each repetition written out.
const MAX_SIZE: usize = 100_000;

#[derive(Debug, Default)]
pub(crate) struct Automaton {
    /// Each as the pattern first spells it.
    pub(crate) variables: Vec<String>,
    pub(super) start: Vec<Edge>,
    pub(super) states: Vec<State>,
    size: usize,
}

#[derive(Debug)]
pub(super) struct State {
    /// That of the row which leads here.
    pub(super) variable: usize,
    /// The preferred one is first.
    pub(super) edges: Vec<Edge>,
    pub(super) is_final: bool,
    /// A bit of its own for each of the first 64 states from which a loop repeats, and otherwise 0.
    pub(super) mark: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Edge {
    pub(super) to: usize,
    /// The variables whose conditions the row must not meet.
    pub(super) unless: Vec<usize>,
}

/// Where an edge leads that completes the match, and one that ends the body of a loop which is still being built.
const END: usize = usize::MAX;
const REPEAT: usize = usize::MAX - 1;

impl Automaton {
    pub(crate) fn new(pattern: &MatchRecognizePattern) -> Result<Self, PlanError> {
        let mut own = Self::default();
        own.name_variables(pattern)?;
        own.start = own.build(pattern, vec![Edge { to: END, unless: Vec::new() }])?;
        if own.start.iter().any(|edge| edge.to == END) {
            return Err(PlanError::new("the pattern can match no rows at all").hint("write `+` in place of a `*`"));
        }
        for edges in own.states.iter().map(|state| &state.edges).chain([&own.start]) {
            own.check(edges)?;
        }
        let mut marks = (0..u64::BITS).map(|bit| 1 << bit);
        for (index, state) in own.states.iter_mut().enumerate() {
            state.is_final = state.edges[0].to == END;
            // A pattern is built from its end, so only an edge that repeats leads to a later state.
            if !state.is_final && state.edges.iter().any(|edge| edge.to >= index) {
                state.mark = marks.next().unwrap_or(0);
            }
        }
        Ok(own)
    }

    pub(crate) fn variable(&self, word: &Ident) -> Option<usize> {
        self.variables.iter().position(|name| matches(word, name))
    }

    /// The variables that a match can begin with.
    pub(crate) fn openers(&self) -> impl Iterator<Item = usize> {
        self.start.iter().map(|edge| self.states[edge.to].variable)
    }

    pub(crate) fn is_greedy(&self, variable: usize) -> bool {
        self.states.iter().flat_map(|state| &state.edges).any(|edge| edge.unless.contains(&variable))
    }

    fn name_variables(&mut self, pattern: &MatchRecognizePattern) -> Result<(), PlanError> {
        use MatchRecognizePattern::*;
        match pattern {
            Symbol(MatchRecognizeSymbol::Named(word)) => {
                if self.variable(word).is_none() {
                    self.variables.push(word.value.clone());
                }
                Ok(())
            }
            Concat(parts) | Alternation(parts) => parts.iter().try_for_each(|part| self.name_variables(part)),
            Group(inner) | Repetition(inner, _) => self.name_variables(inner),
            Symbol(_) | Exclude(_) | Permute(_) => {
                Err(PlanError::new(format_args!("a pattern cannot hold `{pattern}`"))
                    .hint("it is made of variables, quantifiers, `|` and brackets"))
            }
        }
    }

    /// The edges that lead into `pattern`, if those of `next` follow it.
    fn build(&mut self, pattern: &MatchRecognizePattern, next: Vec<Edge>) -> Result<Vec<Edge>, PlanError> {
        use MatchRecognizePattern::*;
        self.grow(&next)?;
        match pattern {
            Symbol(MatchRecognizeSymbol::Named(word)) => {
                let variable = self.variable(word).unwrap_or_default();
                self.states.push(State { variable, edges: next, is_final: false, mark: 0 });
                Ok(vec![Edge { to: self.states.len() - 1, unless: Vec::new() }])
            }
            Concat(parts) => parts.iter().try_rfold(next, |next, part| self.build(part, next)),
            Alternation(parts) => {
                let branches = parts.iter().map(|part| self.build(part, next.clone()));
                Ok(branches.collect::<Result<Vec<_>, _>>()?.concat())
            }
            Group(inner) => self.build(inner, next),
            // The parser reads the `?` of a reluctant quantifier as a second quantifier.
            Repetition(inner, quantifier) => match (&**inner, quantifier) {
                (Repetition(body, own), RepetitionQuantifier::AtMostOne) => self.repeat(body, own, false, next),
                (body, _) => self.repeat(body, quantifier, true, next),
            },
            Symbol(_) | Exclude(_) | Permute(_) => Ok(next),
        }
    }

    fn repeat(
        &mut self,
        body: &MatchRecognizePattern,
        quantifier: &RepetitionQuantifier,
        is_greedy: bool,
        mut exit: Vec<Edge>,
    ) -> Result<Vec<Edge>, PlanError> {
        let (mut least, most) = bounds(quantifier);
        if matches!(body, MatchRecognizePattern::Repetition(..)) {
            return Err(PlanError::new(format_args!("`{body}{quantifier}` has too many quantifiers")));
        } else if most.is_some_and(|most| most < least.max(1)) {
            let error = PlanError::new(format_args!("`{body}{quantifier}` can take no row"));
            return Err(error.hint("the second number is the most rows, and the first is the fewest"));
        }
        let openers = self.openers_of(body)?;
        if is_greedy && most.is_none_or(|most| most > least.max(1)) {
            exit.iter_mut().for_each(|edge| edge.unless.extend(&openers));
        }
        let either = |again: &[Edge]| if is_greedy { [again, &exit].concat() } else { [&exit, again].concat() };
        let mut edges = exit.clone();
        if let Some(most) = most {
            for _ in least..most {
                edges = either(&self.build(body, edges)?);
            }
        } else {
            let first_state = self.states.len();
            let entry = self.build(body, vec![Edge { to: REPEAT, unless: Vec::new() }])?;
            self.close_loop(first_state, &either(&entry))?;
            (edges, least) = if least == 0 { (either(&entry), 0) } else { (entry, least - 1) };
        }
        (0..least).try_fold(edges, |next, _| self.build(body, next))
    }

    /// The variables that one repetition of `body` can begin with.
    fn openers_of(&mut self, body: &MatchRecognizePattern) -> Result<Vec<usize>, PlanError> {
        let states = self.states.len();
        let edges = self.build(body, vec![Edge { to: END, unless: Vec::new() }])?;
        let openers: Option<_> = edges.iter().map(|edge| Some(self.states.get(edge.to)?.variable)).collect();
        self.states.truncate(states);
        openers
            .ok_or_else(|| PlanError::new(format_args!("`{body}` can match no rows at all, so it takes no quantifier")))
    }

    fn close_loop(&mut self, first_state: usize, after: &[Edge]) -> Result<(), PlanError> {
        for index in first_state..self.states.len() {
            let mut edges = Vec::new();
            for edge in std::mem::take(&mut self.states[index].edges) {
                if edge.to != REPEAT {
                    edges.push(edge);
                    continue;
                }
                self.grow(after)?;
                edges.extend(
                    after.iter().map(|next| Edge { to: next.to, unless: [&*edge.unless, &next.unless].concat() }),
                );
            }
            self.states[index].edges = edges;
        }
        Ok(())
    }

    fn grow(&mut self, edges: &[Edge]) -> Result<(), PlanError> {
        self.size += edges.iter().map(|edge| 1 + edge.unless.len()).sum::<usize>();
        match self.size > MAX_SIZE {
            true => {
                Err(too_big("the pattern is too large")
                    .hint("in place of a large count, compare `count(*)` in `define`"))
            }
            false => Ok(()),
        }
    }

    /// Refuses a choice that could never go as it is written.
    fn check(&self, edges: &[Edge]) -> Result<(), PlanError> {
        if edges.iter().any(|edge| edge.to == END) && (edges[0].to != END || !edges[0].unless.is_empty()) {
            return Err(PlanError::new("a pattern cannot end with a greedy quantifier").hint(
                "add a variable for the row that ends it, or make it reluctant with a `?` to end as soon as it can",
            ));
        }
        let mut taken = edges.iter().filter_map(|edge| Some((self.states.get(edge.to)?.variable, edge)));
        match taken.find(|(variable, edge)| edge.unless.contains(variable)) {
            Some((variable, _)) => {
                let name = &self.variables[variable];
                let error =
                    format_args!("a greedy quantifier takes every `{name}`, and leaves none for what follows it");
                Err(PlanError::new(error).hint("make it reluctant with a `?`"))
            }
            None => Ok(()),
        }
    }
}

/// The fewest and the most repetitions.
fn bounds(quantifier: &RepetitionQuantifier) -> (u32, Option<u32>) {
    match *quantifier {
        RepetitionQuantifier::ZeroOrMore => (0, None),
        RepetitionQuantifier::OneOrMore => (1, None),
        RepetitionQuantifier::AtMostOne => (0, Some(1)),
        RepetitionQuantifier::Exactly(count) => (count, Some(count)),
        RepetitionQuantifier::AtLeast(least) => (least, None),
        RepetitionQuantifier::AtMost(most) => (0, Some(most)),
        RepetitionQuantifier::Range(least, most) => (least, Some(most)),
    }
}
