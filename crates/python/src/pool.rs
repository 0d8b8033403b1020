//! The children that have loaded one file. All functions of that file share them, and so share what it has set up.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tailrace_core::Result;

use crate::child::{Child, Limit, Program};

/// Loading a file may import a large library, so it has at least this long.
const LOADING: Duration = Duration::from_secs(120);

static POOLS: Mutex<Vec<Weak<Pool>>> = Mutex::new(Vec::new());

pub(crate) struct Pool {
    program: Program,
    idle: Mutex<Vec<Child>>,
    /// Held while a function is opened, so that those of one file start one child between them.
    pub opening: Mutex<()>,
}

impl Pool {
    pub fn of(program: &Program) -> Arc<Self> {
        let mut pools = POOLS.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        let found = pools.iter().filter_map(Weak::upgrade).find(|pool| pool.program == *program);
        found.unwrap_or_else(|| {
            let pool = Arc::new(Self { program: program.clone(), idle: Mutex::default(), opening: Mutex::default() });
            pools.push(Arc::downgrade(&pool));
            pool
        })
    }

    /// A child that nobody else is using. One is started if need be.
    pub fn take(&self, limit: Limit<'_>) -> Result<Child> {
        let next = || self.idle.lock().pop();
        while let Some(mut child) = next() {
            if child.is_running() {
                return Ok(child);
            }
        }
        Child::start(&self.program, Limit { time: limit.time.max(LOADING), ..limit })
    }

    pub fn give_back(&self, child: Child) {
        self.idle.lock().push(child);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let children = self.idle.get_mut();
        children.iter().for_each(Child::dismiss);
        for child in children {
            child.await_exit();
        }
    }
}
