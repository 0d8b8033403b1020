//! One function with `over`: what it needs of each row, how far a change reaches in it, and its values for a segment.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, AsArray};
use datafusion_common::{DFSchema, ScalarValue, internal_err};
use datafusion_expr::expr::{AggregateFunction, NullTreatment, WindowFunctionDefinition};
use datafusion_expr::{Expr, ExprSchemable};
use tailrace_core::{Result, row};

use super::frame::{Bound, Frame};
use super::segment::Segment;
use crate::incremental::aggregator::{Aggregator, Keeps};
use crate::incremental::exact::{Exact, Number};
use crate::rewrite::constant;

/// The first byte of the part of a row that an aggregate takes. The part of any other row is empty.
const TAKEN: u8 = 1;

pub(crate) enum Kind {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile(usize),
    /// `lead`, or with a negative offset, `lag`. Its second part is the default.
    Neighbour(i64),
    /// A value of the frame, by its index. The last one is -1.
    Nth(i64),
    Aggregate(Box<Aggregator>),
}

pub(crate) struct Function {
    pub(crate) kind: Kind,
    /// The columns that its parts are made of. They end with the sort keys of its frame.
    pub(crate) args: Vec<Expr>,
    frame: Frame,
    frame_keys: usize,
    pub(crate) ignores_nulls: bool,
    is_null: bool,
}

/// Which rows a function's value for one row depends on.
pub(super) enum Reach {
    /// Those within so many rows, before and after it together.
    Near(usize),
    /// Those before it, through their [totals](Function::totals) alone, and so many rows after it.
    Running(usize),
    /// Those back to the sort key of its frame's start. With the index of its first sort key among its parts.
    BackTo(usize),
    Partition,
}

/// Adds a part of a row to the row's item.
pub(crate) type PartWriter = Box<dyn Fn(usize, &mut Vec<u8>)>;

impl Function {
    pub(crate) fn new(call: &Expr, schema: &DFSchema) -> datafusion_common::Result<Self> {
        let Expr::WindowFunction(own) = call else { return internal_err!("`{call}` has no `over`") };
        let (params, mut args) = (&own.params, own.params.args.clone());
        let mut count = |index: usize| match constant(args.remove(index))
            .map(|count| count.cast_to(&arrow::datatypes::DataType::Int64))
        {
            Some(Ok(ScalarValue::Int64(Some(count)))) => Ok(count),
            _ => internal_err!("`{call}` has no count"),
        };
        let kind = match (&own.fun, own.fun.name()) {
            (WindowFunctionDefinition::AggregateUDF(function), _) => {
                let (filter, nulls) = (params.filter.clone(), params.null_treatment);
                let mut call =
                    AggregateFunction::new_udf(function.clone(), args, params.distinct, filter, Vec::new(), nulls);
                if matches!(function.name(), "array_agg" | "string_agg") && !params.distinct {
                    call.params.order_by.clone_from(&params.order_by);
                }
                let aggregator = Aggregator::new(&Expr::AggregateFunction(call), schema, None)?;
                args = aggregator.args.clone();
                Kind::Aggregate(aggregator.into())
            }
            (_, "row_number") => Kind::RowNumber,
            (_, "rank") => Kind::Rank,
            (_, "dense_rank") => Kind::DenseRank,
            (_, "percent_rank") => Kind::PercentRank,
            (_, "cume_dist") => Kind::CumeDist,
            (_, "ntile") => Kind::Ntile(count(0)? as usize),
            (_, "lag") => Kind::Neighbour(count(1)?.saturating_neg()),
            (_, "lead") => Kind::Neighbour(count(1)?),
            (_, "first_value") => Kind::Nth(0),
            (_, "last_value") => Kind::Nth(-1),
            _ => Kind::Nth(count(1)? - 1),
        };
        let (frame, keys) = Frame::of(params, schema)?;
        let (frame_keys, ignores_nulls) = (keys.len(), params.null_treatment == Some(NullTreatment::IgnoreNulls));
        args.extend(keys);
        Ok(Self { kind, args, frame, frame_keys, ignores_nulls, is_null: call.get_type(schema)?.is_null() })
    }

    /// The same, for a stage that finds each row's frame itself.
    pub(crate) fn without_frame_keys(mut self) -> Self {
        self.args.truncate(self.args.len() - std::mem::take(&mut self.frame_keys));
        self
    }

    /// For a rank, whether peers share one, and whether it then has no gaps.
    pub(super) fn ties(&self) -> (bool, bool) {
        (!matches!(self.kind, Kind::RowNumber), matches!(self.kind, Kind::DenseRank))
    }

    /// How many parts it has.
    pub(crate) fn parts(&self) -> usize {
        if let Kind::Aggregate(_) = self.kind { 1 + self.frame_keys } else { self.args.len() }
    }

    /// What writes each of its parts. `columns` are its `args`.
    pub(crate) fn writers(&self, columns: &[ArrayRef], rows: usize) -> Result<Vec<PartWriter>> {
        let (own, keys) = columns.split_at(columns.len() - self.frame_keys);
        let mut writers = Vec::<PartWriter>::new();
        if let Kind::Aggregate(aggregator) = &self.kind {
            let inputs = aggregator.inputs(own, rows)?;
            writers.push(Box::new(move |row, out| {
                if inputs.is_taken(row) {
                    out.push(TAKEN);
                    inputs.put(row, out);
                }
            }));
        } else {
            for column in own {
                let values = row::encode(std::slice::from_ref(column), rows)?;
                writers.push(Box::new(move |row, out| out.extend_from_slice(values.row(row))));
            }
        }
        for keys in keys.iter().map(|keys| keys.as_binary::<i32>().clone()) {
            writers.push(Box::new(move |row, out| out.extend_from_slice(keys.value(row))));
        }
        Ok(writers)
    }

    pub(super) fn reach(&self) -> Reach {
        let rows = |offset: i64| offset.unsigned_abs() as usize;
        match (&self.kind, self.frame.start, self.frame.end) {
            _ if self.ignores_nulls => Reach::Partition,
            (Kind::RowNumber | Kind::Rank | Kind::DenseRank, ..) => Reach::Running(0),
            (Kind::PercentRank | Kind::CumeDist | Kind::Ntile(_), ..) => Reach::Partition,
            (Kind::Neighbour(offset), ..) => Reach::Near(rows(*offset)),
            (_, Bound::Rows(start), Bound::Rows(end)) => {
                Reach::Near(rows(start.min(0)).saturating_add(rows(end.max(0))))
            }
            (_, Bound::Value, _) if self.frame.looks_only_back => Reach::BackTo(self.parts() - self.frame_keys),
            (Kind::Aggregate(it), Bound::Unbounded, end) if matches!(it.keeps, Keeps::Totals(_)) => match end {
                Bound::Rows(offset) => Reach::Running(rows(offset)),
                Bound::Groups(0) => Reach::Running(0),
                _ => Reach::Partition,
            },
            _ => Reach::Partition,
        }
    }

    /// If it is [running](Reach::Running), what a segment adds to the rows after it. Its parts begin at `first`.
    pub(super) fn totals(&self, segment: &Segment<'_>, first: usize) -> Vec<Exact> {
        let mut sums = vec![Exact::default(); if let Kind::Aggregate(it) = &self.kind { it.sums() } else { 1 }];
        match &self.kind {
            _ if !matches!(self.reach(), Reach::Running(_)) => sums.clear(),
            Kind::Aggregate(aggregator) => {
                for (_, input) in (0..segment.len()).filter_map(|row| segment.part(row, first).split_first()) {
                    aggregator.totals().into_iter().for_each(|totals| totals.add(&mut sums, input, 1));
                }
            }
            Kind::DenseRank => sums[0].add(Number::ONE, segment.group_count() as i64),
            _ => sums[0].add(Number::ONE, segment.len() as i64),
        }
        sums
    }

    /// Adds its encoded value to each row's results. `before` are the totals of the rows before the segment.
    pub(crate) fn compute(
        &self,
        segment: &Segment<'_>,
        first: usize,
        before: &[Exact],
        results: &mut [Result<Vec<u8>, String>],
    ) {
        if let Kind::Aggregate(aggregator) = &self.kind {
            return self.aggregate(aggregator, segment, first, before, results);
        }
        let (count, earlier) = (segment.len(), before.first().map_or(0, Exact::count) as usize);
        // The rows that have a value, for a function that takes one from another row.
        let is_counted = |row: &usize| !self.ignores_nulls || segment.part(*row, first) != [0];
        let counted = Vec::from_iter((0..count).filter(|row| self.args.len() > self.frame_keys && is_counted(row)));
        let place = |row: usize| if self.ignores_nulls { counted.partition_point(|own| *own < row) } else { row };
        for (row, out) in results.iter_mut().enumerate().filter(|_| !self.is_null) {
            let Ok(out) = out else { continue };
            let fraction = |above: usize, below: usize| (above as f64 / below.max(1) as f64).to_bits() as usize;
            let number = match self.kind {
                Kind::RowNumber => earlier + row + 1,
                Kind::Rank => earlier + segment.peers(row).start + 1,
                Kind::DenseRank => earlier + segment.group(row) + 1,
                Kind::PercentRank => fraction(segment.peers(row).start, count - 1),
                Kind::CumeDist => fraction(segment.peers(row).end, count),
                Kind::Ntile(tiles) => tile(row, count, tiles),
                Kind::Neighbour(offset) => {
                    let from = if offset > 0 { place(row + 1) as i64 - 1 } else { place(row) as i64 };
                    let other = usize::try_from(from.saturating_add(offset)).ok().and_then(|index| counted.get(index));
                    let other = if offset == 0 { Some(&row) } else { other };
                    out.extend_from_slice(other.map_or(segment.part(row, first + 1), |it| segment.part(*it, first)));
                    continue;
                }
                Kind::Nth(index) => {
                    let frame = self.frame.rows(segment, row, first + 1);
                    let frame = &counted[place(frame.start)..place(frame.end)];
                    let other = usize::try_from(index).map_or(frame.last(), |index| frame.get(index));
                    out.extend_from_slice(other.map_or(&[0], |other| segment.part(*other, first)));
                    continue;
                }
                Kind::Aggregate(_) => continue,
            };
            out.push(1);
            out.extend((number as u64).to_le_bytes());
        }
    }

    /// The frame slides, so each row is added once and taken away once.
    fn aggregate(
        &self,
        aggregator: &Aggregator,
        segment: &Segment<'_>,
        first: usize,
        before: &[Exact],
        results: &mut [Result<Vec<u8>, String>],
    ) {
        let (mut sums, mut kept, mut held) = (before.to_vec(), BTreeMap::<&[u8], i64>::new(), 0..0);
        sums.resize(aggregator.sums(), Exact::default());
        let mut value = None;
        for (row, result) in results.iter_mut().enumerate() {
            let frame = self.frame.rows(segment, row, first + 1);
            let entering = (frame.start..held.start).chain(held.end..frame.end).map(|row| (row, 1));
            let leaving = (held.start..frame.start).chain(frame.end..held.end).map(|row| (row, -1));
            for (row, mut weight) in entering.chain(leaving) {
                let Some((_, input)) = segment.part(row, first).split_first() else { continue };
                if !matches!(aggregator.keeps, Keeps::Totals(_)) {
                    let old = kept.remove(input).unwrap_or(0);
                    kept.extend((old + weight > 0).then_some((input, old + weight)));
                    weight = (old + weight).signum() - old.signum();
                }
                aggregator.totals().into_iter().for_each(|totals| totals.add(&mut sums, input, weight));
                value = None;
            }
            held = frame;
            let value = value.get_or_insert_with(|| {
                let mut value = Vec::new();
                aggregator
                    .finish(&sums, kept.iter().map(|(input, weight)| (*input, *weight)), &mut value)
                    .map(|()| value)
            });
            match (value, &mut *result) {
                (Ok(value), Ok(out)) => out.extend_from_slice(value),
                (Err(why), _) => *result = Err(format!("`{}`: {why}", aggregator.words)),
                _ => {}
            }
        }
    }
}

/// The first tiles have one row more than the others.
fn tile(row: usize, rows: usize, tiles: usize) -> usize {
    let (size, larger) = (rows / tiles, rows % tiles);
    1 + row.checked_sub(larger * (size + 1)).map_or(row / (size + 1), |rest| larger + rest / size)
}
