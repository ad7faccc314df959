//! A connection, kept to the one file that the grant checked.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, OpenFlags};

use super::vfs::Files;
use crate::effects::capability::{Kinds, Touch};
use crate::effects::place::Place;
use crate::primitives::{Answer, Fault};
use crate::value::{Resource, Value};

pub const MEMORY: &str = ":memory:";
const CACHED_STATEMENTS: usize = 128;
/// How many of SQLite's instructions run between two looks at a deadline.
const STEPS: i32 = 10_000;

pub struct Database {
    place: Place,
    connection: RefCell<Option<Connection>>,
    reach: Arc<Reach>,
}

/// SQL can name further files, with `attach` and `vacuum into`. It may only where no scope holds.
#[derive(Default)]
struct Reach {
    may_leave: AtomicBool,
    has_left: AtomicBool,
}

impl Resource for Database {
    fn describe(&self) -> String {
        format!("<connection {}>", self.place.location.given)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.close();
    }
}

impl Database {
    pub fn closed(place: Place) -> Database {
        Database { place, connection: RefCell::new(None), reach: Arc::default() }
    }

    /// A database in memory lies in no scope and outside none.
    pub fn touch(&self, kinds: Kinds) -> Touch<'_> {
        if self.place.location.given == MEMORY {
            Touch::of(kinds)
        } else {
            Touch::path(kinds, &self.place.location)
        }
    }

    fn files(&self) -> Files<'_> {
        let may_leave = self.reach.may_leave.load(Relaxed) || self.reach.has_left.load(Relaxed);
        Files { database: &self.place, may_leave }
    }

    /// Opens the walked path, which is absolute and so never a URI.
    pub fn open(&self) -> Result<(), String> {
        self.place.entry().map_err(|error| error.to_string())?;
        let flags = OpenFlags::default().difference(OpenFlags::SQLITE_OPEN_URI)
            | OpenFlags::SQLITE_OPEN_NOFOLLOW;
        let path =
            self.place.location.real().map_or(MEMORY.into(), |real| Path::new(".").join(real));
        let reach = self.reach.clone();
        let configure = |connection: Connection| {
            connection
                .authorizer(Some(move |context: AuthContext| reach.authorize(context.action)))?;
            // Waiting inside SQLite would hold up the task that has the lock.
            connection.busy_timeout(Duration::ZERO)?;
            connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
            Ok(connection)
        };
        let opened =
            self.files().confine(|| Connection::open_with_flags(path, flags).and_then(configure));
        self.connection.replace(Some(opened.map_err(|error| error.to_string())?));
        Ok(())
    }

    pub fn close(&self) {
        if let Some(connection) = self.connection.take() {
            self.files().confine(|| drop(connection));
        }
    }

    pub fn denied(&self) -> Fault {
        Fault::Failure(Value::variant(3, [(*self.place.location.given).into()]))
    }

    /// Sets whether the next statement may name other files. A connection that has done so may
    /// still hold them, so it is refused under any scope.
    pub fn confine(&self, may_leave: bool) -> Answer<()> {
        self.reach.may_leave.store(may_leave, Relaxed);
        if !may_leave && self.reach.has_left.load(Relaxed) { Err(self.denied()) } else { Ok(()) }
    }

    /// Uses the connection until the deadline; `None` when it is closed.
    pub fn with<T>(
        &self,
        deadline: Option<Instant>,
        work: impl FnOnce(&Connection) -> T,
    ) -> Option<T> {
        let connection = self.connection.borrow();
        let connection = connection.as_ref()?;
        connection
            .progress_handler(STEPS, deadline.map(|time| move || time <= Instant::now()))
            .ok()?;
        Some(self.files().confine(|| work(connection)))
    }
}

impl Reach {
    fn authorize(&self, action: AuthAction) -> Authorization {
        let leaves = match action {
            // A plain `vacuum` attaches a temporary database, whose name is empty.
            AuthAction::Attach { filename } => !filename.is_empty() && filename != MEMORY,
            // An `attach` whose name is no literal.
            AuthAction::Unknown { .. } => true,
            AuthAction::Pragma { pragma_name, .. } => {
                pragma_name.to_lowercase().ends_with("_directory")
            }
            _ => false,
        };
        if leaves && !self.may_leave.load(Relaxed) {
            return Authorization::Deny;
        }
        self.has_left.fetch_or(leaves, Relaxed);
        Authorization::Allow
    }
}
