//! The tests in the examples' pipeline files. Examples with a command of their own are in `examples/Cargo.toml`.

#[cfg(all(feature = "iceberg", feature = "mysql"))]
mod live;

use std::fs;

use tailrace_servers::skip;

use super::manual::pages::{files, parse_yaml, read};
use super::*;

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path())
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}

/// The command that can run an example's pipelines, or why there is none.
fn command_for(example: &Path) -> Result<Command, String> {
    let has_runtime = "import importlib.util as it; assert it.find_spec('onnxruntime')";
    let has_runtime = || Command::new("python3").args(["-c", has_runtime]).output().is_ok_and(|it| it.status.success());
    if entries(example).any(|path| has_extension(&path, "onnx")) && !has_runtime() {
        return Err("python3 lacks onnxruntime: pip install onnxruntime".to_owned());
    }
    let programs = entries(example).filter(|path| has_extension(path, "py"));
    let programs = String::from_iter(programs.map(|path| fs::read_to_string(path).unwrap()));
    let python = std::env::var("PYTHON").unwrap_or("python3".to_owned());
    let imports = || Command::new(&python).args(["-c", "import pystorm"]).output().is_ok_and(|it| it.status.success());
    if programs.contains("pystorm") && !imports() {
        return Err(format!("{python} lacks pystorm: install it, or set PYTHON to one that has it"));
    }
    Ok(Command::new(env!("CARGO_BIN_EXE_tailrace")))
}

#[test]
fn every_example_has_tests_and_passes_them() {
    let [manifest, commands] =
        ["examples/Cargo.toml", "examples/commands.rs"].map(|path| fs::read_to_string(in_repository(path)).unwrap());
    let mut passed = 0;
    for example in entries(&in_repository("examples")).filter(|path| path.is_dir()) {
        let name = example.file_name().unwrap().to_str().unwrap();
        let is_pipeline = |path: &PathBuf| has_extension(path, "yaml") && !path.ends_with("values.yaml");
        let pipelines = Vec::from_iter(entries(&example).filter(is_pipeline));
        let is_tested_by_cargo = manifest.contains(&format!("{name}/main.rs\"\n\n"));
        assert!(is_tested_by_cargo || !pipelines.is_empty(), "examples/{name} has no tests");
        for pipeline in pipelines.iter().filter(|_| !commands.contains(&format!("CARGO_BIN_EXE_{name}"))) {
            match command_for(&example) {
                Ok(mut command) => passed += exits(0, command.arg("test").arg(pipeline)).stdout.lines().count(),
                Err(why) => skip(&why),
            }
        }
    }
    assert!(passed > 0);
    println!("{passed} tests of examples passed");
}

#[test]
fn every_source_table_processor_and_sink_is_in_an_example() {
    let mut shown = Vec::new();
    for path in files("examples").iter().filter(|path| path.ends_with(".yaml")) {
        let pipeline = parse_yaml(&read(path)).unwrap();
        for kind in ["source", "table", "processor", "sink"] {
            for operator in pipeline[format!("{kind}s")].as_object().into_iter().flat_map(|all| all.values()) {
                let component = &pipeline["components"][operator["use"].as_str().unwrap_or_default()];
                let name = operator["type"].as_str().or(component["type"].as_str()).unwrap_or_default();
                shown.push(format!("{kind} {name}"));
            }
        }
    }
    let listed = Project::new("").exits(0, "list").stdout;
    let operators = listed.lines().map(|line| Vec::from_iter(line.split_whitespace().take(2)).join(" "));
    let is_missing = |it: &String| !it.starts_with("format") && !it.starts_with("function") && !shown.contains(it);
    assert_eq!(Vec::from_iter(operators.filter(is_missing)), [""; 0], "these have no example");
}
