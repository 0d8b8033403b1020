//! The `command` option, planned.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tailrace_core::{Error, PlanError, Planning, Result};
use tokio::process::Command;

/// What to run, and where.
#[derive(Clone)]
pub struct Program {
    /// As the user wrote it. Messages show this and no argument, since one may be a secret.
    pub name: String,
    path: PathBuf,
    arguments: Vec<String>,
    folder: PathBuf,
}

impl Program {
    pub fn plan(command: Vec<String>, cx: &Planning<'_>) -> Result<Self, PlanError> {
        if let Some(index) = command.iter().position(|word| word.contains('\0')) {
            return Err(PlanError::new("a command cannot hold a NUL character").at(index).at("command"));
        }
        let mut words = command.into_iter();
        let Some(name) = words.next().filter(|name| !name.is_empty()) else {
            return Err(PlanError::new("the command names no program").hint("such as `[python3, a.py]`").at("command"));
        };
        let folder = std::path::absolute(cx.path(".")).map_err(PlanError::new)?;
        let path = if name.contains('/') { folder.join(&name) } else { PathBuf::from(&name) };
        Ok(Self { name, path, arguments: words.collect(), folder })
    }

    /// Fails unless there is a file that could be started.
    pub fn check(&self) -> Result<()> {
        let places = match std::env::var_os("PATH") {
            _ if self.name.contains('/') => vec![self.path.clone()],
            Some(path) => {
                std::env::split_paths(&path).map(|folder| self.folder.join(folder).join(&self.name)).collect()
            }
            // Only starting it tells where the system then looks.
            None => return Ok(()),
        };
        let found = Vec::from_iter(places.iter().filter_map(|place| place.metadata().ok()));
        match found.iter().any(|file| file.is_file() && file.permissions().mode() & 0o111 != 0) {
            true => Ok(()),
            false => Err(self.explain(&io::Error::from_raw_os_error(if found.is_empty() {
                libc::ENOENT
            } else {
                libc::EACCES
            }))),
        }
    }

    /// The failure to start it.
    pub fn explain(&self, error: &io::Error) -> Error {
        let hint = match error.kind() {
            io::ErrorKind::NotFound if self.name.contains(' ') => "; give each argument its own item of `command`",
            io::ErrorKind::NotFound => "; name a program on PATH, or a path from the pipeline file such as `./run`",
            _ => "",
        };
        Error::fatal(format_args!("cannot start `{}`: {error}{hint}", self.name))
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.args(&self.arguments).current_dir(&self.folder);
        command
    }
}
