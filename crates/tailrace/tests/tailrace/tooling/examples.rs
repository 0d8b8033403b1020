//! The tests in the examples' pipeline files. Those of an example that is all Rust are its own.

use std::fs;

use tailrace_servers::skip;

use super::*;

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path())
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}

/// The command that can run an example's pipelines, or why there is none.
fn command_for(example: &Path) -> Result<Command, String> {
    let texts = |extension| {
        let files = entries(example).chain(entries(&example.join("src")));
        String::from_iter(
            files.filter(|path| has_extension(path, extension)).map(|path| fs::read_to_string(path).unwrap()),
        )
    };
    let mut binary = PathBuf::from(env!("CARGO_BIN_EXE_tailrace"));
    if texts("rs").contains("tailrace::main(") {
        binary = binary.with_file_name("examples").join(example.file_name().unwrap());
        if !binary.exists() {
            return Err(format!("{} is not built: cargo build --examples", binary.display()));
        }
    }
    let python = std::env::var("PYTHON").unwrap_or("python3".to_owned());
    let imports = || Command::new(&python).args(["-c", "import pystorm"]).output().is_ok_and(|it| it.status.success());
    if texts("py").contains("pystorm") && !imports() {
        return Err(format!("{python} lacks pystorm: install it, or set PYTHON to one that has it"));
    }
    Ok(Command::new(binary))
}

#[test]
fn every_example_has_tests_and_passes_them() {
    let manifest = fs::read_to_string(in_repository("crates/tailrace/Cargo.toml")).unwrap();
    let mut passed = 0;
    for example in entries(&in_repository("examples")).filter(|path| path.is_dir()) {
        let name = example.file_name().unwrap().to_str().unwrap();
        let is_pipeline = |path: &PathBuf| has_extension(path, "yaml") && !path.ends_with("values.yaml");
        let pipelines = Vec::from_iter(entries(&example).filter(is_pipeline));
        let is_tested_by_cargo = manifest.contains(&format!("{name}/main.rs\"\ntest = true"));
        assert!(is_tested_by_cargo || !pipelines.is_empty(), "examples/{name} has no tests");
        for pipeline in pipelines {
            match command_for(&example) {
                Ok(mut command) => passed += exits(0, command.arg("test").arg(pipeline)).stdout.lines().count(),
                Err(why) => skip(&why),
            }
        }
    }
    assert!(passed > 0);
    println!("{passed} tests of examples passed");
}
