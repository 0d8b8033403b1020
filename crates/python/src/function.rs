//! A Python function as queries see it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use arrow::datatypes::DataType;
use parking_lot::RwLock;
use serde_json::{Value, json};
use tailrace_core::function::{Argument, Call, Function, Parameter};
use tailrace_core::schema::type_name;
use tailrace_core::{Context, Error, PlanError, Result};

use crate::annotation::{Annotation, fit};
use crate::arguments::{described, for_python};
use crate::child::{Limit, Lost, Program};
use crate::definition::Definition;
use crate::message::Message;
use crate::pool::Pool;
use crate::request::{Callee, Caller};

pub(crate) struct PythonFunction {
    program: Program,
    name: String,
    definition: Definition,
    callee: Arc<Callee>,
}

impl PythonFunction {
    pub fn new(
        program: Program,
        name: String,
        definition: Definition,
        result: DataType,
        takes_batches: bool,
        timeout: Duration,
    ) -> Self {
        let callee = Arc::new(Callee { result, takes_batches, timeout, pool: RwLock::default() });
        Self { program, name, definition, callee }
    }

    fn parameter(&self, name: &str, annotation: &Annotation, given: &DataType) -> Result<Parameter, PlanError> {
        let kind = match &annotation.kind {
            _ if self.callee.takes_batches => given.clone(),
            None => for_python(given),
            Some(wanted) => for_python(&fit(wanted, given).ok_or_else(|| {
                let (function, wanted, given) = (&self.name, type_name(wanted), type_name(given));
                PlanError::new(format_args!("`{function}` takes {wanted} for `{name}`, not {given}"))
                    .hint("cast the argument, or change the annotation")
            })?),
        };
        Ok(Parameter::new(kind).taking_null(annotation.allows_none))
    }

    /// What every request for it begins with.
    fn head(&self) -> Value {
        json!({"function": self.name, "batch": self.callee.takes_batches})
    }
}

impl Function for PythonFunction {
    fn bind(&self, arguments: &[Argument]) -> Result<Call, PlanError> {
        let met = self.definition.meet(&self.name, arguments)?.into_iter().zip(arguments);
        let parameters = met.map(|((name, annotation), argument)| self.parameter(name, &annotation, &argument.kind));
        let parameters = parameters.collect::<Result<Vec<_>, _>>()?;
        let (mut head, result) = (self.head(), self.callee.result.clone());
        head["keywords"] = arguments.iter().filter_map(|argument| argument.name.clone()).collect();
        if !self.callee.takes_batches {
            head["takes"] = parameters.iter().map(|it| described(&it.kind)).collect::<Result<Value, _>>()?;
            (head["returns"], head["type_name"]) = (described(&result)?, type_name(&result).into());
        } else if arguments.is_empty() {
            let error = PlanError::new(format_args!("`{}` takes batches, so it needs an argument", self.name));
            return Err(error.hint("pass any column, which tells it how many rows there are"));
        }
        let caller = Caller { callee: self.callee.clone(), head, request_rows: AtomicUsize::new(1) };
        Ok(Call::new(parameters, result, move |rows| caller.answer(rows)))
    }

    fn open(&self, cx: &Context) -> Result<()> {
        let (pool, is_cancelled) = (Pool::of(&self.program), || cx.stop.is_cancelled());
        let limit = Limit { time: self.callee.timeout, is_cancelled: &is_cancelled };
        let opening = pool.opening.lock();
        let mut child = pool.take(limit)?;
        // With no rows, the child only looks the function up. That may import pyarrow.
        let reply = child.ask(&Message::new(&self.head()), Limit { time: Duration::MAX, ..limit });
        let reply = reply.map_err(|lost| match lost {
            Lost::Ended(why) => Error::fatal(why),
            Lost::Timeout | Lost::Cancelled => Error::fatal("the run has ended"),
        })?;
        pool.give_back(child);
        drop(opening);
        *self.callee.pool.write() = Some(pool);
        reply.error.map_or(Ok(()), |reason| Err(Error::fatal(reason.message)))
    }

    fn close(&self) {
        let pool = self.callee.pool.write().take();
        drop(pool);
    }
}
