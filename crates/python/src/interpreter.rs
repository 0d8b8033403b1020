//! Which Python to start.

use std::env;
use std::path::{Path, PathBuf};

const IN_ENVIRONMENT: &str = "bin/python";

/// What the option `python` names: an environment, an interpreter's path, or a command such as `python3.12`.
pub fn named(name: &Path, folder: &Path) -> PathBuf {
    match folder.join(name) {
        path if path.is_dir() => path.join(IN_ENVIRONMENT),
        path if path.exists() || name.components().count() > 1 || name.to_string_lossy().starts_with('.') => path,
        _ => name.to_owned(),
    }
}

/// That of the active virtual environment, or of the one that tailrace is installed in, or else the first on the
/// `PATH`, where conda puts its own.
pub fn active() -> PathBuf {
    let own = || {
        let environment = env::current_exe().ok()?.parent()?.parent()?.to_owned();
        environment.join("pyvenv.cfg").exists().then_some(environment)
    };
    let environment = env::var_os("VIRTUAL_ENV").filter(|path| !path.is_empty()).map(PathBuf::from).or_else(own);
    environment.map_or_else(|| "python3".into(), |environment| environment.join(IN_ENVIRONMENT))
}
