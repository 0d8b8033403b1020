//! A scratch folder to run the binary in.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub struct Project(TempDir);

pub struct Done {
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    /// A folder whose `p.yaml` is `pipeline`.
    pub fn new(pipeline: impl AsRef<[u8]>) -> Self {
        let project = Self(TempDir::new().unwrap());
        project.write("p.yaml", pipeline);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn entries(&self) -> usize {
        std::fs::read_dir(self.0.path()).unwrap().count()
    }

    /// `arguments` are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tailrace"));
        command.args(arguments.split(' ')).current_dir(&self.0).env("FROM_ENVIRONMENT", "2").stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn exits(&self, status: i32, arguments: &str) -> Done {
        let output = self.command(arguments).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{stderr}");
        Done { stdout: String::from_utf8(output.stdout).unwrap(), stderr }
    }
}

pub fn rows(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub fn assert_has(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "expected {words:?} in:\n{text}");
}
