//! Finds ONNX Runtime's shared library and loads it, once in a process.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ort::environment::Environment;
use ort::logging::LogLevel;
use parking_lot::Mutex;
use tailrace_core::{Error, Result};
use tailrace_python::interpreter;

const NO_TELEMETRY: &str = "ORT_DISABLE_TELEMETRY";
const REMEDY: &str = "Run `pip install onnxruntime` there, or set `runtime` to an environment that has it, or to the \
                      library's file";
/// Prints the package's folder without importing it. The working folder is not searched.
const FIND_PACKAGE: &str = "import sys; sys.path = [path for path in sys.path if path]; import importlib.util as util; \
                            spec = util.find_spec('onnxruntime'); print(spec.submodule_search_locations[0] if spec else '')";

static LOADED: Mutex<Option<(PathBuf, Environment)>> = Mutex::new(None);

/// Microsoft's builds report to Microsoft as they start, before any call can turn that off. Only a variable prevents it.
pub(crate) fn disable_telemetry() {
    if std::env::var_os(NO_TELEMETRY).is_none() {
        // SAFETY: this happens once, while the pipeline is planned, when none of its operators is calling a C library
        // that reads the environment. Rust's own readers take a lock.
        unsafe { std::env::set_var(NO_TELEMETRY, "1") };
    }
}

/// `named` is the library, or a Python environment that has it.
pub(crate) fn load(named: Option<&Path>) -> Result<Environment> {
    let library = match named {
        None => in_package(&interpreter::active())?,
        Some(environment) if environment.is_dir() => in_package(&interpreter::named(environment, Path::new("")))?,
        Some(library) => library.to_owned(),
    };
    let failed = |why: &dyn std::fmt::Display| {
        Error::fatal(format_args!("cannot load ONNX Runtime from {}: {why}", library.display()))
    };
    let path = library.canonicalize().map_err(|error| failed(&error))?;
    let mut loaded = LOADED.lock();
    match &*loaded {
        Some((first, runtime)) if *first == path => return Ok(runtime.clone()),
        Some((first, _)) => {
            return Err(failed(&format_args!("{} is in use. Give all models one `runtime`", first.display())));
        }
        None => {}
    }
    let builder = ort::init_from(&path).map_err(|error| match error {
        ort::LoadDynamicError::Dlopen { error, .. } => {
            failed(&std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string))
        }
        ort::LoadDynamicError::BadVersion { version_str, .. } => {
            failed(&format_args!("it is version {version_str}, and 1.{} or later is needed", ort::MINOR_VERSION))
        }
        _ => failed(&"it is another library"),
    })?;
    let runtime = builder.with_telemetry(false).build().map_err(|error| failed(&error))?;
    // Each error is also returned, and its log line could quote a row.
    runtime.set_log_level(LogLevel::Fatal);
    *loaded = Some((path, runtime.clone()));
    Ok(runtime)
}

/// The library in the `onnxruntime` package of this Python.
fn in_package(python: &Path) -> Result<PathBuf> {
    let missing = |why: &dyn std::fmt::Display| {
        Error::fatal(format_args!("a model needs ONNX Runtime, but the Python `{}` {why}. {REMEDY}", python.display()))
    };
    let output = Command::new(python).args(["-c", FIND_PACKAGE]).stdin(Stdio::null()).output();
    let output = output.map_err(|error| missing(&format_args!("cannot be started: {error}")))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let package = printed.lines().last().filter(|package| !package.is_empty());
    let files = package.and_then(|package| Path::new(package).join("capi").read_dir().ok());
    // Its version comes after the suffix on Linux, and before it on macOS.
    let is_library = |name: &str| name.starts_with(&format!("{DLL_PREFIX}onnxruntime.")) && name.contains(DLL_SUFFIX);
    let library = files.into_iter().flatten().flatten().find(|file| is_library(&file.file_name().to_string_lossy()));
    library.map(|file| file.path()).ok_or_else(|| missing(&"does not have it in version 1.19 or later"))
}
