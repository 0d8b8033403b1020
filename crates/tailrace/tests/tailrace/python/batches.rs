//! Functions of Arrow batches, and the `arrow` format, beside pyarrow.

use std::process::{Command, Stdio};

use super::*;

fn has_pyarrow() -> bool {
    let status = Command::new("python3").args(["-c", "import pyarrow"]).stderr(Stdio::null()).status();
    let is_there = status.is_ok_and(|status| status.success());
    if !is_there {
        tailrace_servers::skip("Python lacks pyarrow: pip install pyarrow");
    }
    is_there
}

#[test]
fn a_batch_fails_only_the_rows_at_fault() {
    let code = "
import pyarrow as pa, pyarrow.compute as pc
def share(n):
    assert n.null_count == 0
    return pc.multiply(n, pc.divide(pc.subtract(n, 7), pc.subtract(n, 7)))
def halve(n): return pc.divide(n, pc.if_else(pc.equal(n, 9), 2.0, 1.0))
def name(n): return pa.chunked_array([n[:1], n[1:]]).cast(pa.large_string())
";
    if !has_pyarrow() {
        return;
    }
    let batch = |returns: &str| json!({"batch": true, "returns": returns});
    let functions = json!({"share": batch("bigint"), "halve": batch("int"), "name": batch("text")});
    let input = [numbers(100), vec![json!({"n": null})]].concat();
    let project = project(code, functions, "select name(halve(share(n))) as n from t", &input);
    let kept = (0..100).filter(|n| ![7, 9].contains(n)).map(|n| json!(n.to_string()));
    assert_eq!(column(&results(&project), "n"), Value::from_iter(kept.chain([Value::Null])));
    let [raised, misfit] = &failures(&project)[..] else { panic!("{:?}", failures(&project)) };
    assert_has(raised, &["in.jsonl:8", "`share`", "divide by zero"]);
    assert_has(misfit, &["in.jsonl:10", "`halve`", "4.5 does not fit int"]);
}

#[test]
fn a_result_of_another_length_or_type_is_refused() {
    if !has_pyarrow() {
        return;
    }
    for (result, words) in
        [("[]", "it returned 0 values for 1 rows"), ("n.cast('string')", "returned text, not bigint")]
    {
        let functions = json!({"f": {"batch": true, "returns": "bigint"}});
        let project = project(&format!("def f(n): return {result}"), functions, "select f(n) from t", &numbers(1));
        assert_has(&project.exits(1, "run p.yaml").stderr, &[words]);
    }
}

#[test]
fn arrow_streams_are_read_from_pyarrow_and_written_for_it() {
    const WRITE: &str = "
import pyarrow as pa
table = pa.table({'n': pa.array(range(20000), pa.uint16()), 'kind': pa.array(['a', None] * 10000).dictionary_encode(),
                  'words': pa.array([['x'], None] * 10000, pa.large_list(pa.large_string()))})
with pa.ipc.new_stream('in.arrows', table.schema) as file: file.write_table(table, 15000)
with pa.ipc.new_file('feather.arrows', table.schema) as file: file.write_table(table)
open('cut.arrows', 'wb').write(open('in.arrows', 'rb').read()[:-100])
";
    const READ: &str = "
import glob, pyarrow as pa
given, *files = (pa.ipc.open_stream(name).read_all() for name in ['in.arrows', *glob.glob('out/*.arrows')])
written = pa.concat_tables(files).sort_by('n')
assert written.to_pylist() == given.to_pylist() and written['words'].type == pa.list_(pa.string())
";
    if !has_pyarrow() {
        return;
    }
    let project = Project::new(
        "sources: {t: {type: file, path: in.arrows}}\nsinks: {out: {type: file, input: t, path: out/, format: arrow}}",
    );
    let python = |code| Command::new("python3").args(["-c", code]).current_dir(project.path("")).status().unwrap();
    assert!(python(WRITE).success());
    project.exits(0, "run p.yaml");
    project.exits(0, "run p.yaml");
    assert!(python(READ).success());
    for (file, words) in [("feather", "Feather"), ("cut", "not a whole, uncompressed Arrow stream")] {
        let output = project.command("sql").arg(format!("select * from '{file}.arrows'")).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_has(&String::from_utf8_lossy(&output.stderr), &[words]);
    }
}
