//! A processor's part on a worker: one batch in, with the retries that its `on_error` allows.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use tailrace_core::{Emitted, Error, Output, Parents, Processor, ProcessorPlan, Result};

use crate::Node;
use crate::failures::FailedRow;
use crate::lineage::take;
use crate::patience::patiently;

/// What came of a batch in the end.
pub struct Processed {
    pub emitted: Vec<Emitted>,
    /// In the order of their rows.
    pub failed: Vec<FailedRow>,
}

pub struct Processing<'a> {
    pub node: &'a Node,
    pub plan: &'a ProcessorPlan,
    pub processor: &'a mut dyn Processor,
}

impl Processing<'_> {
    pub async fn process(&mut self, port: usize, rows: &RecordBatch) -> Result<Processed> {
        let Output { mut emitted, mut failed, .. } = self.try_once(port, rows).await?;
        let (mut given_up, mut attempts, first_emitted) = (Vec::new(), 1, emitted.len());
        loop {
            let spent = failed.extract_if(.., |(_, error)| !self.node.on_error.tries_again(error, attempts));
            given_up.extend(spent.map(|(row, error)| FailedRow { row, error, attempts }));
            if failed.is_empty() {
                break;
            }
            tokio::time::sleep(self.node.on_error.wait(attempts)).await;
            attempts += 1;
            let again: Vec<_> = failed.iter().map(|(row, _)| *row as u32).collect();
            let out = self.try_once(port, &take(rows, &again)?).await?;
            failed = out.failed.into_iter().map(|(row, error)| (again[row] as usize, error)).collect();
            emitted.extend(out.emitted.into_iter().map(|emitted| match parents(&emitted) {
                Some(rows) => {
                    Emitted { parents: Parents::Rows(rows.iter().map(|row| again[*row as usize]).collect()), ..emitted }
                }
                None => emitted,
            }));
        }
        if emitted.len() > first_emitted {
            emitted = self.in_order(emitted)?;
        }
        given_up.sort_by_key(|failed| failed.row);
        Ok(Processed { emitted, failed: given_up })
    }

    pub async fn tick(&mut self) -> Result<Vec<Emitted>> {
        let mut out;
        patiently!(&self.node.name, {
            out = Output::default();
            self.processor.tick(&mut out).await
        })?;
        self.check(&out, 0)?;
        Ok(out.emitted)
    }

    async fn try_once(&mut self, port: usize, rows: &RecordBatch) -> Result<Output> {
        let mut out;
        let result = patiently!(&self.node.name, {
            out = Output::default();
            self.processor.process(port, rows, &mut out).await
        });
        if let Err(error) = result {
            if !error.is_about_a_record() {
                return Err(error);
            }
            out = Output::default();
            (0..rows.num_rows()).for_each(|row| out.fail(row, error.clone()));
        }
        out.failed.sort_by_key(|(row, _)| *row);
        out.failed.dedup_by_key(|(row, _)| *row);
        if let Some((_, error)) = out.failed.iter().find(|(_, error)| error.kind() == tailrace_core::ErrorKind::Fatal) {
            return Err(error.clone());
        }
        self.check(&out, rows.num_rows())?;
        Ok(out)
    }

    fn schema(&self, stream: usize) -> Option<&SchemaRef> {
        match stream.checked_sub(1) {
            None => Some(&self.plan.schema),
            Some(further) => self.plan.streams.get(further).map(|(_, schema)| schema),
        }
    }

    /// A processor may be anyone's, and its mistakes should not surface in another operator.
    fn check(&self, out: &Output, input_rows: usize) -> Result<()> {
        for Emitted { stream, rows, parents } in &out.emitted {
            let planned =
                self.schema(*stream).ok_or_else(|| Error::fatal(format_args!("it has no stream {stream}")))?;
            let given = rows.schema_ref().fields();
            if !planned.fields().iter().map(|field| field.data_type()).eq(given.iter().map(|field| field.data_type())) {
                let [planned, given] = [planned.fields(), given].map(tailrace_core::schema::describe);
                return Err(Error::fatal(format_args!("it planned the columns ({planned}) but emitted ({given})")));
            }
            let fits = match parents {
                Parents::Rows(parents) => {
                    parents.len() == rows.num_rows() && parents.iter().max() < Some(&(input_rows as u32))
                }
                Parents::None => true,
                _ => rows.num_rows() == input_rows,
            };
            if !fits {
                return Err(Error::fatal("it did not name one of its input rows as the parent of each output row"));
            }
        }
        match out.failed.last() {
            Some((row, _)) if *row >= input_rows => {
                Err(Error::fatal(format_args!("it failed row {row} of {input_rows}")))
            }
            _ => Ok(()),
        }
    }

    /// Puts what retries gave among its neighbours.
    fn in_order(&self, emitted: Vec<Emitted>) -> Result<Vec<Emitted>> {
        let (mut merged, emitted): (Vec<_>, Vec<_>) =
            emitted.into_iter().partition(|emitted| matches!(emitted.parents, Parents::None));
        for stream in 0..=self.plan.streams.len() {
            let parts = || emitted.iter().filter(|emitted| emitted.stream == stream);
            let Some(first) = parts().next() else { continue };
            let rows = concat_batches(first.rows.schema_ref(), parts().map(|part| &part.rows))?;
            let mut order: Vec<(u32, u32)> = parts().filter_map(parents).flatten().zip(0..).collect();
            order.sort_unstable();
            let (parents, indexes): (Vec<_>, Vec<_>) = order.into_iter().unzip();
            merged.push(Emitted { stream, rows: take(&rows, &indexes)?, parents: Parents::Rows(parents) });
        }
        Ok(merged)
    }
}

fn parents(emitted: &Emitted) -> Option<Vec<u32>> {
    match &emitted.parents {
        Parents::Rows(parents) => Some(parents.clone()),
        Parents::None => None,
        _ => Some((0..emitted.rows.num_rows() as u32).collect()),
    }
}
