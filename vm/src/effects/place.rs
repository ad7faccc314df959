//! Where a path leads. Under a scope, a path is walked one name at a time through open
//! directories, following links by hand. The grant checks the place so found, and the call then
//! acts on the last name through its directory's handle without following a link, so nothing that
//! changes on disk between the check and the use can redirect it.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, Stat};
use rustix::io::{Errno, Result};

/// As many links as Linux follows in one path.
const LINK_LIMIT: u32 = 40;

#[cfg(target_os = "linux")]
const SEARCH: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const SEARCH: OFlags = OFlags::RDONLY;

const ENTRY: OFlags =
    SEARCH.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// A path as the grant sees it.
#[derive(Clone)]
pub struct Location {
    pub given: String,
    written: OnceCell<PathBuf>,
    real: Option<PathBuf>,
}

impl Location {
    /// A path that is known by its text alone.
    pub fn new(given: &str) -> Location {
        Location { given: given.to_owned(), written: OnceCell::new(), real: None }
    }

    /// The absolute path by its text.
    pub fn written(&self) -> &Path {
        self.written.get_or_init(|| absolute(&self.given))
    }

    /// The absolute path without links, when it was walked.
    pub fn real(&self) -> Option<&Path> {
        self.real.as_deref()
    }
}

/// What a call does with a link that ends its path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LastLink {
    Follow,
    Keep,
}

/// A path as a call uses it.
pub struct Place {
    pub location: Location,
    /// The last directory that could be entered; the working directory when there is none.
    directory: Option<OwnedFd>,
    /// The way on from there. After a walk it is one name, unless there is an obstacle.
    rest: PathBuf,
    obstacle: Option<Errno>,
}

impl Place {
    /// Leaves the whole path to the system, for a grant in which no scope concerns files.
    pub fn unwalked(given: &str) -> Place {
        let location = Location::new(given);
        Place { location, directory: None, rest: given.into(), obstacle: None }
    }

    pub fn walked(given: &str, last: LastLink) -> Place {
        let mut walk = Walk { real: working_directory().to_owned(), ..Walk::default() };
        walk.leap(Path::new(given));
        while let Some(name) = walk.pending.pop() {
            walk.step(name, last);
        }
        if given.is_empty() {
            walk.obstacle = Some(Errno::NOENT);
        }
        let rest = if walk.rest.is_empty() { ".".into() } else { walk.rest.iter().collect() };
        walk.real.extend(walk.rest);
        let location = Location { real: Some(walk.real), ..Location::new(given) };
        let directory = walk.entered.pop().or(walk.leapt);
        let mut place = Place { location, directory, rest, obstacle: walk.obstacle };
        // The walk drops a last separator, by which the system asks for a directory.
        let is_file = |status: Stat| !FileType::from_raw_mode(status.st_mode).is_dir();
        if (given.ends_with('/') || given.ends_with("/.")) && place.status().is_ok_and(is_file) {
            place.obstacle = Some(Errno::NOTDIR);
        }
        place
    }

    pub fn try_clone(&self) -> std::io::Result<Place> {
        let directory = self.directory.as_ref().map(OwnedFd::try_clone).transpose()?;
        Ok(Place { location: self.location.clone(), directory, rest: self.rest.clone(), ..*self })
    }

    pub fn is_walked(&self) -> bool {
        self.location.real.is_some()
    }

    /// Whether the path stands for a stream or a setting, which is written and never replaced.
    pub fn is_kernel_file(&self) -> bool {
        let path = self.location.real().unwrap_or(&self.rest);
        let places = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc", "/sys"];
        let text = path.as_os_str().as_bytes();
        places.iter().any(|place| text.starts_with(place.as_bytes()) && path.starts_with(place))
    }

    /// A directory and the path from it, for a system call that follows no last link.
    pub fn entry(&self) -> Result<(BorrowedFd<'_>, &Path)> {
        self.obstacle.map_or(Ok((self.start(), &self.rest)), Err)
    }

    pub fn open(&self, flags: OFlags) -> Result<OwnedFd> {
        let (directory, name) = self.entry()?;
        let links = if self.is_walked() { OFlags::NOFOLLOW } else { OFlags::empty() };
        fs::openat(directory, name, flags | links | OFlags::CLOEXEC, Mode::from_raw_mode(0o666))
    }

    pub fn status(&self) -> Result<Stat> {
        let (directory, name) = self.entry()?;
        let links = if self.is_walked() { AtFlags::SYMLINK_NOFOLLOW } else { AtFlags::empty() };
        fs::statat(directory, name, links)
    }

    /// Makes the directory and those that are missing above it.
    pub fn create_directories(&self) -> std::io::Result<()> {
        if !self.is_walked() {
            return std::fs::create_dir_all(&self.rest);
        }
        let mut made: Option<OwnedFd> = None;
        let mut names = self.rest.iter().peekable();
        while let Some(name) = names.next() {
            let directory = made.as_ref().map_or(self.start(), AsFd::as_fd);
            match fs::mkdirat(directory, name, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
            made = Some(match enter(directory, name.as_ref()) {
                Err(_) if names.peek().is_none() => Err(Errno::EXIST),
                entered => entered,
            }?);
        }
        Ok(())
    }

    fn start(&self) -> BorrowedFd<'_> {
        self.directory.as_ref().map_or(CWD, AsFd::as_fd)
    }
}

#[derive(Default)]
struct Walk {
    /// The names still to take, the next one last.
    pending: Vec<OsString>,
    /// Where `leap` has led; else the walk starts at the working directory.
    leapt: Option<OwnedFd>,
    /// The directories entered from there or from the root, and the path of the last.
    entered: Vec<OwnedFd>,
    real: PathBuf,
    /// The names beyond it: the last one, or all from the one that could not be entered.
    rest: Vec<OsString>,
    obstacle: Option<Errno>,
    links: u32,
}

impl Walk {
    fn queue(&mut self, path: &Path) {
        let names = path.components().rev().filter(|name| *name != Component::CurDir);
        self.pending.extend(names.map(|name| name.as_os_str().to_owned()));
    }

    /// Queues the path, but enters its directory in one step if no link or `..` is on the way.
    fn leap(&mut self, path: &Path) {
        #[cfg(target_os = "linux")]
        if let (Some(parent), Some(name)) = (path.parent(), path.file_name())
            && parent.components().all(|name| name != Component::ParentDir)
            && let Ok(handle) =
                fs::openat2(CWD, parent, ENTRY, Mode::empty(), fs::ResolveFlags::NO_SYMLINKS)
        {
            self.real.extend(parent.components().filter(|name| *name != Component::CurDir));
            self.leapt = Some(handle);
            return self.pending.push(name.to_owned());
        }
        self.queue(path);
    }

    fn step(&mut self, name: OsString, last: LastLink) {
        if name == ".." && self.rest.pop_if(|above| above != "/").is_some() {
            // Going on by the text keeps a call from learning what exists outside its scope.
            self.obstacle = self.obstacle.filter(|_| !self.rest.is_empty());
        } else if !self.rest.is_empty() {
            self.rest.push(name);
        } else if let Err(obstacle) = self.take(&name, last) {
            self.obstacle = Some(obstacle);
            self.rest.push(name);
        }
    }

    fn take(&mut self, name: &OsString, last: LastLink) -> Result<()> {
        if name == ".." {
            // A directory may have moved since it was entered, so its parent is never asked for:
            // it is the handle before it, or else is found again from the root.
            self.real.pop();
            self.entered.pop();
            if self.entered.is_empty() {
                self.queue(&self.real.clone());
            }
            return Ok(());
        }
        let directory = self.entered.last().or(self.leapt.as_ref()).map_or(CWD, AsFd::as_fd);
        let is_last = self.pending.is_empty() && name != "/";
        let entered = if is_last { Ok(None) } else { enter(directory, name.as_ref()).map(Some) };
        if let Ok(Some(handle)) = entered {
            if name == "/" {
                self.entered.clear();
            }
            self.entered.push(handle);
            self.real.push(name);
            return Ok(());
        }
        if (!is_last || last == LastLink::Follow)
            && let Ok(target) = fs::readlinkat(directory, name, Vec::new())
        {
            self.links += 1;
            if self.links > LINK_LIMIT {
                return Err(Errno::LOOP);
            }
            self.queue(OsString::from_vec(target.into_bytes()).as_ref());
            return Ok(());
        }
        entered?;
        self.rest.push(name.clone());
        Ok(())
    }
}

fn enter(directory: BorrowedFd, name: &Path) -> Result<OwnedFd> {
    fs::openat(directory, name, ENTRY, Mode::empty())
}

/// Nothing in the library changes it. One that is gone stands in a place where nothing is.
fn working_directory() -> &'static Path {
    static FOUND: LazyLock<PathBuf> =
        LazyLock::new(|| std::env::current_dir().unwrap_or_else(|_| "/dev/null".into()));
    &FOUND
}

pub fn real(path: &str) -> PathBuf {
    Place::walked(path, LastLink::Follow).location.real.unwrap_or_default()
}

/// The path from the root, with `.` and `..` folded by their text.
pub fn absolute(path: &str) -> PathBuf {
    folded(&working_directory().join(path))
}

/// The path as given, with `.` and `..` folded by their text.
pub fn normalized(path: &str) -> String {
    let path = folded(Path::new(path)).to_string_lossy().into_owned();
    if path.is_empty() { ".".to_owned() } else { path }
}

fn folded(path: &Path) -> PathBuf {
    let mut result = PathBuf::with_capacity(path.as_os_str().len());
    for name in path.components() {
        match name {
            Component::CurDir => {}
            Component::ParentDir if result.has_root() || result.file_name().is_some() => {
                _ = result.pop()
            }
            _ => result.push(name),
        }
    }
    result
}
