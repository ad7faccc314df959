//! The methods of `std.filesystem.Path`, which read only its text.

use super::Group;

pub(super) static PATH: Group = primitives! {
    "std.filesystem.Path.";
    "name" "(Text) Text" => name,
    "parent" "(Text) Text?" => parent,
    "join" "(Text, Text) Text" => join,
    "extension" "(Text) Text?" => extension,
};

const SEPARATORS: [char; 2] = ['/', '\\'];

fn name(path: &str) -> &str {
    path.trim_end_matches(SEPARATORS).rsplit(SEPARATORS).next().unwrap_or_default()
}

fn parent(path: &str) -> Option<&str> {
    let (before, _) = path.trim_end_matches(SEPARATORS).rsplit_once(SEPARATORS)?;
    Some(if before.is_empty() { "/" } else { before })
}

pub fn join(path: &str, segment: &str) -> String {
    let separator = if path.is_empty() { "" } else { "/" };
    [path.trim_end_matches(SEPARATORS), separator, segment].concat()
}

fn extension(path: &str) -> Option<&str> {
    let (stem, extension) = name(path).rsplit_once('.')?;
    (!stem.is_empty() && !extension.is_empty()).then_some(extension)
}
