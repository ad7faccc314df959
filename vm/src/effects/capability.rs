//! Capabilities: their tree, their spelling, and whether one covers what a call touches.

use std::fmt;
use std::ops::{BitAnd, BitOr};
use std::path::{Path, PathBuf};

use super::place::{self, Location};
use crate::bytecode::{Need, Permission};

/// A set of the tree's leaves. A parent such as `filesystem` is the set of its children.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kinds(u16);

impl Kinds {
    pub const NONE: Kinds = Kinds(0);
    pub const CONSOLE: Kinds = Kinds(1);
    pub const READ: Kinds = Kinds(1 << 1);
    pub const WRITE: Kinds = Kinds(1 << 2);
    pub const HTTP: Kinds = Kinds(1 << 3);
    pub const SOCKET: Kinds = Kinds(1 << 4);
    pub const ENVIRONMENT: Kinds = Kinds(1 << 5);
    pub const TIME: Kinds = Kinds(1 << 6);
    pub const RANDOM: Kinds = Kinds(1 << 7);
    pub const PROCESS: Kinds = Kinds(1 << 8);
    pub const FOREIGN: Kinds = Kinds(1 << 9);
    pub const PYTHON: Kinds = Kinds(1 << 10);
    pub const FILESYSTEM: Kinds = Kinds(Self::READ.0 | Self::WRITE.0);
    pub const NETWORK: Kinds = Kinds(Self::HTTP.0 | Self::SOCKET.0);
    pub const ALL: Kinds = Kinds(u16::MAX);

    const TREE: [(&str, Kinds); 13] = [
        ("console", Self::CONSOLE),
        ("filesystem", Self::FILESYSTEM),
        ("filesystem.read", Self::READ),
        ("filesystem.write", Self::WRITE),
        ("network", Self::NETWORK),
        ("network.http", Self::HTTP),
        ("network.socket", Self::SOCKET),
        ("environment", Self::ENVIRONMENT),
        ("time", Self::TIME),
        ("random", Self::RANDOM),
        ("process", Self::PROCESS),
        ("foreign", Self::FOREIGN),
        ("python", Self::PYTHON),
    ];

    /// What a path such as `network.http` stands for; `NONE` when it is not in the tree.
    pub fn named(path: &str) -> Kinds {
        Self::TREE.iter().find(|(name, _)| *name == path).map_or(Self::NONE, |entry| entry.1)
    }

    pub fn name(self) -> &'static str {
        Self::TREE.iter().find(|(_, kinds)| *kinds == self).map_or("", |entry| entry.0)
    }

    pub fn contains(self, other: Kinds) -> bool {
        self & other == other
    }

    pub fn overlaps(self, other: Kinds) -> bool {
        self & other != Self::NONE
    }

    pub fn without(self, other: Kinds) -> Kinds {
        Kinds(self.0 & !other.0)
    }

    pub fn leaves(self) -> impl Iterator<Item = Kinds> {
        (0..u16::BITS).map(|bit| Kinds(1 << bit)).filter(move |leaf| self.contains(*leaf))
    }
}

impl BitOr for Kinds {
    type Output = Kinds;

    fn bitor(self, other: Kinds) -> Kinds {
        Kinds(self.0 | other.0)
    }
}

impl BitAnd for Kinds {
    type Output = Kinds;

    fn bitand(self, other: Kinds) -> Kinds {
        Kinds(self.0 & other.0)
    }
}

/// One thing that a call touches.
#[derive(Clone, Copy)]
pub struct Touch<'a> {
    pub kinds: Kinds,
    pub target: Target<'a>,
    /// The argument that names the target; `None` when it came from outside, as a redirect's does.
    pub argument: Option<usize>,
    /// Whether budgets count it.
    pub is_counted: bool,
}

#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// Nothing that a scope could name, such as the clock or the program's arguments.
    Nothing,
    /// A host, a variable, a program or a Python package.
    Name(&'a str),
    Path(&'a Location),
}

impl<'a> Touch<'a> {
    pub const fn of(kinds: Kinds) -> Self {
        Touch { kinds, target: Target::Nothing, argument: Some(0), is_counted: true }
    }

    pub fn name(kinds: Kinds, name: &'a str) -> Self {
        Touch { target: Target::Name(name), ..Touch::of(kinds) }
    }

    pub fn path(kinds: Kinds, location: &'a Location) -> Self {
        Touch { target: Target::Path(location), ..Touch::of(kinds) }
    }

    pub fn named_by(self, argument: Option<usize>) -> Self {
        Touch { argument, ..self }
    }

    pub fn uncounted(self) -> Self {
        Touch { is_counted: false, ..self }
    }

    /// Whether its path leads elsewhere on disk than by its text.
    pub fn follows_link(&self) -> bool {
        matches!(self.target, Target::Path(it) if it.real().is_some_and(|real| real != it.written()))
    }

    /// The capability with the actual scope, as recordings and messages spell it.
    pub fn permission(&self) -> Permission {
        let scope = match self.target {
            Target::Nothing => None,
            Target::Name(name) => Some(name.to_owned()),
            Target::Path(location) => Some(place::normalized(&location.given)),
        };
        Permission { path: self.kinds.name().to_owned(), scope }
    }
}

/// A permission made ready for checks.
pub struct Reach {
    pub kinds: Kinds,
    scope: Scope,
}

enum Scope {
    Everything,
    Host(String),
    Name(String),
    /// Found once, so that a link made later cannot move it.
    Tree {
        written: PathBuf,
        real: PathBuf,
    },
}

impl Reach {
    pub fn new(permission: &Permission) -> Reach {
        let kinds = permission.kinds();
        let scope = match &permission.scope {
            None => Scope::Everything,
            Some(path) if kinds.overlaps(Kinds::FILESYSTEM) => {
                Scope::Tree { written: place::absolute(path), real: place::real(path) }
            }
            Some(host) if kinds.overlaps(Kinds::NETWORK) => Scope::Host(host.clone()),
            Some(name) => Scope::Name(name.clone()),
        };
        Reach { kinds, scope }
    }

    pub fn is_scoped(&self) -> bool {
        !matches!(self.scope, Scope::Everything)
    }

    pub fn host(&self) -> Option<&str> {
        if let Scope::Host(host) = &self.scope { Some(host) } else { None }
    }

    /// Whether the scope holds the target, with a path read in that way.
    fn holds(&self, target: Target, reading: Reading) -> bool {
        match (&self.scope, target) {
            (Scope::Everything, _) | (_, Target::Nothing) => true,
            (Scope::Host(host), Target::Name(name)) => host.eq_ignore_ascii_case(name),
            (Scope::Name(own), Target::Name(name)) => own == name,
            (Scope::Tree { written, real }, Target::Path(location)) => {
                match (reading, location.real()) {
                    (Reading::OnDisk, Some(found)) => is_within(found, real),
                    _ => is_within(location.written(), written),
                }
            }
            _ => false,
        }
    }

    /// Whether a budget or a guard on this applies to the touch: either reading of a path does.
    pub fn concerns(&self, touch: &Touch) -> bool {
        let is_aimless = self.is_scoped() && matches!(touch.target, Target::Nothing);
        self.kinds.overlaps(touch.kinds)
            && !is_aimless
            && Reading::BOTH.iter().any(|reading| self.holds(touch.target, *reading))
    }

    /// Whether the scope lies inside that directory.
    pub fn lies_under(&self, directory: &Location) -> bool {
        let Scope::Tree { written, real } = &self.scope else { return false };
        written.starts_with(directory.written())
            || directory.real().is_some_and(|it| real.starts_with(it))
    }
}

/// `Path::starts_with` for folded paths, whose bytes can be compared.
fn is_within(path: &Path, tree: &Path) -> bool {
    let (path, tree) = (path.as_os_str().as_encoded_bytes(), tree.as_os_str().as_encoded_bytes());
    path.strip_prefix(tree).is_some_and(|rest| tree == b"/" || matches!(rest, [] | [b'/', ..]))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    AsWritten,
    OnDisk,
}

impl Reading {
    pub const BOTH: [Reading; 2] = [Reading::AsWritten, Reading::OnDisk];
}

/// Whether the reaches together cover those kinds of the target.
pub fn cover<'a>(
    reaches: impl Iterator<Item = &'a Reach>,
    kinds: Kinds,
    target: Target,
    reading: Reading,
) -> bool {
    let relevant = reaches.filter(|reach| reach.kinds.overlaps(kinds));
    let holding = relevant.filter(|reach| reach.holds(target, reading));
    holding.fold(Kinds::NONE, |all, reach| all | reach.kinds).contains(kinds)
}

impl Permission {
    pub fn kinds(&self) -> Kinds {
        Kinds::named(&self.path)
    }

    /// Reads the capability at the start of a spelling such as `network.http("a.example") at most
    /// 2 per run`, and returns the text after it.
    pub fn read(spelling: &str) -> Option<(Permission, &str)> {
        let (path, rest) = spelling.split_at(spelling.find(['(', ' ']).unwrap_or(spelling.len()));
        let (scope, rest) = match rest.strip_prefix("(\"") {
            Some(quoted) => {
                let (scope, rest) = quoted.split_once("\") ").or(quoted.rsplit_once("\")"))?;
                (Some(scope.to_owned()), rest)
            }
            None => (None, rest),
        };
        let permission = Permission { path: path.to_owned(), scope };
        (permission.kinds() != Kinds::NONE).then_some((permission, rest))
    }

    /// Whether this scope contains the other's, by their text.
    pub fn scope_contains(&self, other: &Permission) -> bool {
        match (&self.scope, &other.scope) {
            (None, _) => true,
            (Some(_), None) => false,
            (Some(own), Some(other)) if self.kinds().overlaps(Kinds::FILESYSTEM) => {
                place::absolute(other).starts_with(place::absolute(own))
            }
            (Some(own), Some(other)) if self.kinds().overlaps(Kinds::NETWORK) => {
                own.eq_ignore_ascii_case(other)
            }
            (Some(own), Some(other)) => own == other,
        }
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.scope {
            Some(scope) => write!(out, "{}(\"{scope}\")", self.path),
            None => out.write_str(&self.path),
        }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.permission)?;
        if let Some(budget) = &self.budget {
            write!(out, " at most {} per {}", budget.calls, budget.unit)?;
        }
        if !self.sinks.is_empty() {
            write!(out, " only to {}", alternatives(&self.sinks))?;
        }
        Ok(())
    }
}

pub fn alternatives(sinks: &[Permission]) -> String {
    sinks.iter().map(Permission::to_string).collect::<Vec<_>>().join(" or ")
}
