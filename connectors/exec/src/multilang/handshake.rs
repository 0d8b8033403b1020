//! The first message to a child: its settings, and a topology of its inputs, itself and one reader of its outputs.

use std::path::Path;

use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use serde_json::{Map, Value, json};
use tailrace_core::Context;

use super::tuple::DEFAULT_STREAM;

const FIRST_INPUT_TASK: usize = 1;
pub const OUTPUT_TASK: usize = 2;
/// Storm's setting for the time between ticks.
pub const TICK_SECONDS: &str = "topology.tick.tuple.freq.secs";
const OUTPUT: &str = "output";
const FIRST_OWN_TASK: usize = 3;
const PYTHON_KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with yield";

pub type Conf = Map<String, Value>;

/// One input of a bolt.
pub struct Inlet {
    /// As the `input` option has it: `COMPONENT`, or `COMPONENT.STREAM`.
    pub name: String,
    pub schema: SchemaRef,
    /// The columns by which its rows are shared out.
    pub key: Vec<usize>,
    /// The column that names each tuple's stream.
    pub stream_column: Option<usize>,
}

impl Inlet {
    /// The component and the stream that it stands for.
    pub fn origin(&self) -> (&str, &str) {
        self.name.split_once('.').unwrap_or((&self.name, DEFAULT_STREAM))
    }

    /// The columns that are a tuple's values.
    pub fn fields(&self) -> impl Iterator<Item = &FieldRef> {
        self.schema
            .fields()
            .iter()
            .enumerate()
            .filter(|(at, _)| Some(*at) != self.stream_column)
            .map(|(_, field)| field)
    }
}

pub struct Handshake<'a> {
    /// The user's settings, which go on top of ours.
    pub conf: &'a Conf,
    /// A spout has none.
    pub inputs: &'a [Inlet],
    pub outputs: &'a [(String, SchemaRef)],
}

impl Handshake<'_> {
    /// The task that the tuples of an input come from. Each component has one.
    pub fn task_of(&self, input: &Inlet, cx: &Context) -> usize {
        match self.inputs.iter().position(|other| other.origin().0 == input.origin().0) {
            None | Some(0) => FIRST_INPUT_TASK,
            Some(index) => FIRST_OWN_TASK + cx.workers + index - 1,
        }
    }

    pub(super) fn message(&self, pid_folder: &Path, cx: &Context) -> Value {
        let mut conf = Conf::new();
        conf.insert("topology.name".into(), json!(cx.pipeline));
        conf.insert("topology.message.timeout.secs".into(), json!(cx.message_timeout.as_secs().max(1)));
        conf.extend(self.conf.clone());

        let own = (0..cx.workers).map(|worker| (FIRST_OWN_TASK + worker, &*cx.operator));
        let inputs = self.inputs.iter().map(|input| (self.task_of(input, cx), input.origin().0));
        let tasks = inputs.chain([(OUTPUT_TASK, OUTPUT)]).chain(own);
        let by_stream = |value: &dyn Fn(&Schema) -> Value| -> Value {
            self.outputs.iter().map(|(stream, schema)| (stream.as_str(), value(schema))).collect()
        };
        let by_source = |value: &dyn Fn(&Inlet) -> Value| {
            let mut sources = json!({});
            self.inputs.iter().for_each(|input| sources[input.origin().0][input.origin().1] = value(input));
            sources
        };
        let grouping = |input: &Inlet| match Vec::from_iter(input.key.iter().map(|at| input.schema.field(*at).name())) {
            fields if fields.is_empty() => json!({"type": "SHUFFLE"}),
            fields => json!({"type": "FIELDS", "fields": fields}),
        };
        let fields = |input: &Inlet| identifiers(&Schema::new(Vec::from_iter(input.fields().cloned()))).into();
        let names = |schema: &Schema| schema.fields().iter().map(|field| field.name().as_str()).collect::<Value>();
        json!({
            "conf": conf,
            "pidDir": pid_folder.to_string_lossy(),
            "context": {
                "taskid": FIRST_OWN_TASK + cx.worker,
                "componentid": cx.operator,
                "task->component": tasks.map(|(task, name)| (task.to_string(), name)).collect::<Value>(),
                "streams": self.outputs.iter().map(|(stream, _)| stream.as_str()).collect::<Value>(),
                "stream->outputfields": by_stream(&names),
                "stream->target->grouping": by_stream(&|_| json!({OUTPUT: {"type": "SHUFFLE"}})),
                "source->stream->grouping": by_source(&grouping),
                "source->stream->fields": by_source(&fields),
            },
        })
    }
}

/// The columns' names as the fields of a Python `namedtuple`, which pystorm makes of them.
fn identifiers(schema: &Schema) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for field in schema.fields() {
        let mut name = field.name().replace(|c: char| !c.is_alphabetic() && !c.is_ascii_digit(), "_");
        if !name.starts_with(char::is_alphabetic) {
            name.insert(0, 'f');
        }
        let is_anothers = |name: &str| name != field.name() && schema.index_of(name).is_ok();
        while names.contains(&name) || is_anothers(&name) || PYTHON_KEYWORDS.split(' ').any(|word| word == name) {
            name.push('_');
        }
        names.push(name);
    }
    names
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::{DataType, Field};

    use super::*;

    #[test]
    fn every_column_gets_a_python_name_and_a_good_name_is_kept() {
        let columns = ["a b", "a_b", "from", "1st", "_id", "count(*)", "été", ""];
        let schema = Schema::new(columns.map(|name| Field::new(name, DataType::Null, true)).to_vec());
        assert_eq!(identifiers(&schema), ["a_b_", "a_b", "from_", "f1st", "f_id", "count___", "été", "f"]);
    }
}
