//! Keeps SQLite to the files that the grant checked. SQLite opens them by name, at any time, and a
//! journal on disk can name any further file for it to read and delete.
//!
//! So while a connection is in use, the file layer refuses every name but those of its database and
//! its journals, and the system calls below that layer reach these through the directory's handle.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null;
use std::sync::Once;

use rusqlite::ffi::{self, sqlite3_file as File, sqlite3_vfs as Vfs};

use crate::effects::place::Place;

/// What SQLite adds to a database's name for the files beside it.
const ENDINGS: [&[u8]; 4] = [b"", b"-journal", b"-wal", b"-shm"];

/// The files of one connection.
#[derive(Clone, Copy)]
pub struct Files<'a> {
    pub database: &'a Place,
    pub may_leave: bool,
}

thread_local! {
    static CURRENT: Cell<*const Files<'static>> = const { Cell::new(null()) };
}

impl Files<'_> {
    /// Runs calls of SQLite on these files. `work` must not hand over to another task.
    pub fn confine<T>(self, work: impl FnOnce() -> T) -> T {
        static INSTALLED: Once = Once::new();
        INSTALLED.call_once(install);
        let outer = CURRENT.replace((&raw const self).cast());
        let result = work();
        CURRENT.set(outer);
        result
    }

    /// The directory and the name in it, if the path is that of the database or of a journal.
    fn own(self, path: &CStr) -> Option<(RawFd, CString)> {
        let real = self.database.location.real()?.as_os_str().as_bytes();
        let ending = path.to_bytes().strip_prefix(real).filter(|it| ENDINGS.contains(it))?;
        let (directory, name) = self.database.entry().ok()?;
        let name = CString::new([name.as_os_str().as_bytes(), ending].concat()).ok()?;
        Some((directory.as_raw_fd(), name))
    }
}

/// # Safety
/// The result is used only during the call of SQLite that asks.
unsafe fn current<'a>() -> Option<Files<'a>> {
    // SAFETY: `confine` keeps the files alive for as long as the pointer is set.
    unsafe { CURRENT.get().as_ref().copied() }
}

/// Whether SQLite may touch the path. A temporary file has none.
unsafe fn is_allowed(path: *const c_char) -> bool {
    // SAFETY: SQLite passes a C string or nothing.
    path.is_null()
        || unsafe {
            current().is_some_and(|it| it.may_leave || it.own(CStr::from_ptr(path)).is_some())
        }
}

/// Makes a system call on the path: through the directory's handle if it is the connection's own.
/// The third argument says whether it is.
unsafe fn at(path: *const c_char, call: impl FnOnce(RawFd, *const c_char, bool) -> c_int) -> c_int {
    // SAFETY: SQLite passes a C string.
    match unsafe { current().and_then(|files| files.own(CStr::from_ptr(path))) } {
        Some((directory, name)) => call(directory, name.as_ptr(), true),
        None => call(libc::AT_FDCWD, path, false),
    }
}

// SAFETY, for these six: each stands in for the function of its signature, and passes SQLite's
// arguments on to it.

unsafe extern "C" fn system_open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    unsafe {
        at(path, |directory, name, is_own| {
            libc::openat(directory, name, flags | (c_int::from(is_own) * libc::O_NOFOLLOW), mode)
        })
    }
}

unsafe extern "C" fn system_stat(path: *const c_char, status: *mut libc::stat) -> c_int {
    unsafe {
        at(path, |directory, name, is_own| {
            libc::fstatat(directory, name, status, c_int::from(is_own) * libc::AT_SYMLINK_NOFOLLOW)
        })
    }
}

unsafe extern "C" fn system_unlink(path: *const c_char) -> c_int {
    unsafe { at(path, |directory, name, _| libc::unlinkat(directory, name, 0)) }
}

unsafe extern "C" fn open(
    _: *mut Vfs,
    path: *const c_char,
    file: *mut File,
    flags: c_int,
    granted: *mut c_int,
) -> c_int {
    unsafe {
        (*file).pMethods = null();
        if_allowed(path, |unix| Some((*unix).xOpen?(unix, path, file, flags, granted)))
    }
}

unsafe extern "C" fn delete(_: *mut Vfs, path: *const c_char, syncs: c_int) -> c_int {
    unsafe { if_allowed(path, |unix| Some((*unix).xDelete?(unix, path, syncs))) }
}

unsafe extern "C" fn access(_: *mut Vfs, path: *const c_char, how: c_int, is: *mut c_int) -> c_int {
    unsafe { if_allowed(path, |unix| Some((*unix).xAccess?(unix, path, how, is))) }
}

unsafe fn if_allowed(path: *const c_char, call: impl FnOnce(*mut Vfs) -> Option<c_int>) -> c_int {
    // SAFETY: SQLite passes a C string or nothing.
    unsafe { is_allowed(path) }.then(|| call(unix())).flatten().unwrap_or(ffi::SQLITE_AUTH)
}

fn unix() -> *mut Vfs {
    // SAFETY: the name is a C string.
    unsafe { ffi::sqlite3_vfs_find(c"unix".as_ptr()) }
}

/// Makes a guarded copy of the Unix file layer the default, before any connection is open.
fn install() {
    let calls = [
        (c"open", system_open as *const ()),
        (c"stat", system_stat as *const ()),
        (c"unlink", system_unlink as *const ()),
    ];
    // SAFETY: SQLite's layer lasts as long as the process, as does its copy, and SQLite casts each
    // system call back to the signature that it has here.
    unsafe {
        let unix = unix();
        let replace = (*unix).xSetSystemCall.expect("the layer is of version 3");
        for (name, call) in calls {
            let call = std::mem::transmute::<*const (), ffi::sqlite3_syscall_ptr>(call);
            assert_eq!(replace(unix, name.as_ptr(), call), ffi::SQLITE_OK);
        }
        let guarded = Vfs {
            zName: c"renyi".as_ptr(),
            xOpen: Some(open),
            xDelete: Some(delete),
            xAccess: Some(access),
            ..*unix
        };
        ffi::sqlite3_vfs_register(Box::leak(Box::new(guarded)), 1);
    }
}
