//! Pipelines that run beside a server until they are stopped or killed.

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command};

use serde_json::{Value, json};
use tailrace_servers::eventually;

use crate::project::{Project, rows};

/// How often a scenario kills its pipeline.
pub fn kills() -> u32 {
    std::env::var("TAILRACE_KILLS").map_or(3, |kills| kills.parse().unwrap())
}

/// A pipeline from the source `in` to the sink `out`.
pub fn pipeline(source: Value, mut sink: Value) -> Project {
    sink["input"] = "in".into();
    let checkpoint = json!({"interval": "100ms"});
    Project::new(
        json!({"state": "state", "checkpoint": checkpoint, "sources": {"in": source}, "sinks": {"out": sink}})
            .to_string(),
    )
}

pub fn with(mut options: Value, more: Value) -> Value {
    options.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    options
}

pub fn dead_letters(project: &Project) -> Vec<Value> {
    rows(&project.exits(0, "dead-letters list p.yaml").stdout)
}

/// A copy of the files in a folder of `examples`.
pub fn example(name: &str) -> Project {
    let (project, folder) = (Project::new(""), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name));
    for entry in folder.read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
        project.write(entry.file_name().to_str().unwrap(), std::fs::read(entry.path()).unwrap());
    }
    project
}

/// A run whose output is in the files `stdout` and `stderr`. Dropping it kills it.
pub struct Running<'a>(&'a Project, Child);

impl<'a> Running<'a> {
    pub fn start(project: &'a Project, arguments: &str) -> Self {
        Self::spawn(project, project.command(arguments))
    }

    pub fn spawn(project: &'a Project, mut command: Command) -> Self {
        let file = |name| File::create(project.path(name)).unwrap();
        Self(project, command.stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap())
    }

    pub fn project(&self) -> &'a Project {
        self.0
    }

    /// Sends a signal, unless the run has ended.
    pub fn signal(&mut self, signal: i32) {
        if self.1.try_wait().unwrap().is_none() {
            // SAFETY: the child has not been reaped, so the id is still its own.
            unsafe { libc::kill(self.1.id() as i32, signal) };
        }
    }

    /// Waits until `holds`, all the while that the run goes on.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut holds: impl FnMut() -> bool) {
        eventually(what, || {
            assert_eq!(self.1.try_wait().unwrap(), None, "the run has ended");
            holds()
        });
    }

    /// Waits until its log has these words.
    #[track_caller]
    pub fn says(&mut self, words: &str) {
        let project = self.0;
        self.until(&format!("it says `{words}`"), || project.read("stderr").contains(words));
    }

    /// Waits until it ends by itself, and gives its exit status.
    #[track_caller]
    pub fn status(mut self) -> i32 {
        eventually("the run ends", || self.1.try_wait().unwrap().is_some());
        self.1.wait().unwrap().code().unwrap()
    }

    /// Asks it to stop, which it must do cleanly.
    #[track_caller]
    pub fn stop(mut self) {
        self.signal(libc::SIGTERM);
        assert_eq!(self.1.wait().unwrap().code(), Some(0));
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        drop(self.1.kill().and_then(|()| self.1.wait()));
        if std::thread::panicking() {
            eprintln!("{}", self.0.read("stderr"));
        }
    }
}
