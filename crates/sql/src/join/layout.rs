//! What each side brings to a join: its key, and then only the columns that are used.

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::Result;
use datafusion_expr::utils::conjunction;
use datafusion_expr::{Expr, ExprSchemable, Join, Operator, when};
use tailrace_core::{Feed, PlanError};

use super::late::OnTime;
use super::pairing::Pairing;
use super::parts::side_of;
use super::sides::{LEFT, RIGHT, first_column, preserved, sides};
use crate::codec::Codec;
use crate::lower::{Lowering, Needed, columns_of, only};
use crate::message::refusal;
use crate::rewrite;
use crate::step::Formula;

pub(super) struct JoinLayout<'a> {
    join: &'a Join,
    needed: &'a Needed,
    /// The two sides of each equality, as they are written.
    pub(super) keys: Vec<[Expr; 2]>,
    /// Each side's columns, of which the first are the key.
    pub(super) columns: [Vec<Expr>; 2],
    /// For each column of the join that is used, its side and its index there.
    sources: Vec<Option<(usize, usize)>>,
    /// What a pair must meet besides having equal keys.
    condition: Option<Expr>,
}

impl<'a> JoinLayout<'a> {
    pub(super) fn new(join: &'a Join, conditions: Vec<Expr>, needed: &'a Needed) -> Result<Self> {
        let (mut keys, mut further) = (Vec::new(), Vec::new());
        for condition in conditions {
            match equality(&condition, join) {
                Some(key) => keys.push(key),
                None => further.push(condition),
            }
        }
        let mut columns = [Vec::new(), Vec::new()];
        for side in [LEFT, RIGHT] {
            // An outer join cannot drop the rows that fail their own side's conditions, but it must spare them its keys.
            let guard = conjunction(further.iter().filter(|part| side_of(part, join) == Some(side)).cloned());
            for key in keys.iter().map(|key| key[side].clone()) {
                let key = match guard.clone().filter(|_| !matches!(key, Expr::Column(_))) {
                    Some(guard) => when(guard, key).end()?,
                    None => key,
                };
                columns[side].push(rewrite::normalized(key, &join.schema)?);
            }
        }

        let sources = vec![None; join.schema.fields().len()];
        let mut layout = Self { join, needed, keys, columns, sources, condition: conjunction(further) };
        for index in layout.tested()?.union(needed) {
            let side = if *index < first_column(join, RIGHT) { LEFT } else { RIGHT };
            let column = Expr::Column(join.schema.qualified_field(*index).into());
            layout.sources[*index] = Some((side, layout.add(side, column)));
        }
        Ok(layout)
    }

    fn tested(&self) -> Result<Needed> {
        self.condition.as_ref().map_or(Ok(Needed::new()), |condition| columns_of(condition, &self.join.schema))
    }

    /// Has a side bring `expr`, and gives its index.
    pub(super) fn add(&mut self, side: usize, expr: Expr) -> usize {
        let columns = &mut self.columns[side];
        columns.iter().position(|column| *column == expr).unwrap_or_else(|| {
            columns.push(expr);
            columns.len() - 1
        })
    }

    /// A side's columns, each with what an error calls it.
    pub(super) fn named(&self, side: usize) -> Vec<(String, Expr)> {
        let name = |(index, column): (usize, &Expr)| {
            let written = self.keys.get(index).map_or(column, |key| &key[side]);
            (crate::words::words(written), column.clone())
        };
        self.columns[side].iter().enumerate().map(name).collect()
    }

    /// The stages that compute the columns of two streams and fail their late rows, each with how its rows are stored.
    pub(super) fn bring(&self, lowering: &mut Lowering, [left, right]: [OnTime; 2]) -> Result<[(Feed, Codec); 2]> {
        let groups_windows = std::mem::take(&mut lowering.groups_windows);
        let mut bring = |side: usize, on_time: OnTime| -> Result<_> {
            let step = lowering.computed(sides(self.join)[side], self.named(side))?;
            let schema = step.schema().clone();
            let codec = Codec::new(schema.clone()).map_err(|error| refusal(PlanError::new(error)))?;
            Ok((lowering.feed(step.then(schema, on_time)), codec))
        };
        let brought = [bring(LEFT, left)?, bring(RIGHT, right)?];
        lowering.groups_windows = groups_windows;
        Ok(brought)
    }

    /// `brought` are the schemas of the steps that compute each side's columns.
    pub(super) fn pairing(&self, brought: [&SchemaRef; 2]) -> Result<Pairing> {
        let (mut plain, mut qualified) = (Vec::new(), Vec::new());
        for ((owner, field), source) in self.join.schema.iter().zip(&self.sources) {
            let (kind, nullable) = source.map_or((DataType::Null, true), |(side, index)| {
                let brought = brought[side].field(index);
                (brought.data_type().clone(), brought.is_nullable() || preserved(self.join)[1 - side])
            });
            let name = owner.map_or_else(|| field.name().clone(), |owner| format!("{owner}.{}", field.name()));
            qualified.push(Field::new(name, kind.clone(), nullable));
            plain.push(Field::new(field.name(), kind, nullable));
        }
        let (plain, mut condition) = (Schema::new(plain), None);
        if let Some(expr) = self.condition.clone() {
            let formula = Formula::new(rewrite::condition(expr, &self.join.schema)?, DataType::Boolean, "`on`".into());
            condition = Some((only(&plain, &self.tested()?), formula));
        }
        let (output, whole) = (only(&plain, self.needed), Schema::new(qualified).into());
        Ok(Pairing { sources: self.sources.clone(), output, whole, condition, is_preserved: preserved(self.join) })
    }
}

/// The left and the right of a condition that equates a plain value of each side.
pub(super) fn equality(condition: &Expr, join: &Join) -> Option<[Expr; 2]> {
    let Expr::BinaryExpr(binary) = condition else { return None };
    let mut key = [binary.left.as_ref().clone(), binary.right.as_ref().clone()];
    let (sides, kind) = ([side_of(&key[0], join)?, side_of(&key[1], join)?], key[0].get_type(&join.schema).ok()?);
    let is_plain = !kind.is_nested() && key[1].get_type(&join.schema).ok()? == kind;
    key.rotate_left(sides[0]);
    (binary.op == Operator::Eq && sides[0] != sides[1] && is_plain).then_some(key)
}
