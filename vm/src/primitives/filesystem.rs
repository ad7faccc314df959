//! The functions of `std.filesystem` that touch the disk.

use std::io::{self, ErrorKind, Write};

use rustix::fs::FileType;

use super::{Answer, Fault, Group, path};
use crate::effects::capability::{Kinds, Touch};
use crate::effects::outside::files;
use crate::effects::place::{LastLink, Place};
use crate::effects::{Gate, flush, waits};
use crate::machine::Outcome;
use crate::value::{Bytes, List, Value};

pub static GROUP: Group = primitives! {
    "std.filesystem.";
    layout "Entry" is "File(Integer) | Directory | Other";
    layout "FileError" is "NotFound(Text) | PermissionDenied(Text) | AlreadyExists(Text) \
        | InvalidEncoding(Text) | Io(Text, Text) | OverBudget(Text)";
    layout "Lines" is "(List<Text>, Integer?)";
    layout "Child" is "(Text, Boolean)";
    "read_text" "(Text) Text ! FileError" needs "filesystem.read" => read_text,
    "read_bytes" "(Text) Bytes ! FileError" needs "filesystem.read" => read_bytes,
    "read_lines" "(Text, Integer) Lines ! FileError" needs "filesystem.read" => read_lines,
    "exists" "(Text) Boolean" needs "filesystem.read" => exists,
    "is_link" "(Text) Boolean" needs "filesystem.read" => is_link,
    "inspect" "(Text) Entry ! FileError" needs "filesystem.read" => inspect,
    "modified" "(Text) Instant ! FileError" needs "filesystem.read" => modified,
    "list" "(Text) List<Text> ! FileError" needs "filesystem.read" => list,
    "children" "(Text) List<Child> ! FileError" needs "filesystem.read" => children,
    "write_text" "(Text, Text) ! FileError" needs "filesystem.write" => write_text,
    "write_bytes" "(Text, Bytes) ! FileError" needs "filesystem.write" => write_bytes,
    "append_text" "(Text, Text) ! FileError" needs "filesystem.write" => append_text,
    "create_directory" "(Text) ! FileError" needs "filesystem.write" => create_directory,
    "temporary_directory" "() Text ! FileError" needs "filesystem.write" => temporary_directory,
    "remove" "(Text) ! FileError" needs "filesystem.write" => remove,
    "copy" "(Text, Text) ! FileError" needs "filesystem" => copy,
    "move" "(Text, Text) ! FileError" needs "filesystem" => rename,
};

const UNIT: Value = Value::bare(0);

/// A `FileError`.
fn failure(path: &str, error: io::Error) -> Fault {
    let variant = match error.kind() {
        ErrorKind::NotFound => 0,
        ErrorKind::PermissionDenied => 1,
        ErrorKind::AlreadyExists => 2,
        ErrorKind::InvalidData => 3,
        _ => return Fault::Failure(Value::variant(4, [path.into(), error.to_string().into()])),
    };
    Fault::Failure(Value::variant(variant, [path.into()]))
}

fn touching<T: Into<Value>>(
    mut gate: Gate,
    kinds: Kinds,
    path: &str,
    last: LastLink,
    act: impl FnOnce(&Place) -> io::Result<T>,
) -> Answer<Value> {
    let place = gate.locate(path, kinds, last);
    gate.pass(&[Touch::path(kinds, &place.location)], |gate| {
        if place.is_kernel_file() {
            flush(gate.machine)?;
        }
        act(&place).map_err(|error| failure(path, error))
    })
}

fn reading<T: Into<Value>>(
    gate: Gate,
    path: &str,
    act: impl FnOnce(&Place) -> io::Result<T>,
) -> Answer<Value> {
    touching(gate, Kinds::READ, path, LastLink::Follow, act)
}

fn decoded(content: Vec<u8>) -> io::Result<String> {
    String::from_utf8(content).map_err(|_| ErrorKind::InvalidData.into())
}

/// Whether a call on the place could keep other tasks, or a deadline, waiting.
fn may_wait(gate: &Gate, place: &Place) -> bool {
    !waits::is_alone(gate.machine) && files::is_stream(place)
}

/// Acts on a stream as on a request, so that tasks and deadlines go on.
fn waiting<T: Send + 'static>(
    gate: &mut Gate,
    place: &Place,
    act: impl FnOnce(&Place) -> io::Result<T> + Send + 'static,
) -> Outcome<io::Result<T>> {
    let copy = place.try_clone();
    waits::blocking(gate.machine, move || act(&copy?))
}

fn read_whole<T: Into<Value>>(
    mut gate: Gate,
    path: &str,
    convert: fn(Vec<u8>) -> io::Result<T>,
) -> Answer<Value> {
    let place = gate.locate(path, Kinds::READ, LastLink::Follow);
    gate.pass(&[Touch::path(Kinds::READ, &place.location)], |gate| {
        let content = if place.is_kernel_file() || may_wait(gate, &place) {
            waiting(gate, &place, files::read)?
        } else {
            files::read(&place)
        };
        content.and_then(convert).map_err(|error| failure(path, error))
    })
}

fn write_whole(
    mut gate: Gate,
    path: &str,
    content: &[u8],
    write: fn(&Place, &[u8]) -> io::Result<()>,
) -> Answer<Value> {
    let place = gate.locate(path, Kinds::WRITE, LastLink::Follow);
    gate.pass(&[Touch::path(Kinds::WRITE, &place.location)], |gate| {
        if place.is_kernel_file() {
            flush(gate.machine)?;
        }
        let written = if may_wait(gate, &place) {
            let content = content.to_vec();
            waiting(gate, &place, move |place| write(place, &content))?
        } else {
            write(&place, content)
        };
        written.map(|()| UNIT).map_err(|error| failure(path, error))
    })
}

fn read_text(gate: Gate, path: &str) -> Answer<Value> {
    read_whole(gate, path, decoded)
}

fn read_bytes(gate: Gate, path: &str) -> Answer<Value> {
    read_whole(gate, path, |content| Ok(Bytes::from(content)))
}

fn read_lines(gate: Gate, path: &str, position: i64) -> Answer<Value> {
    reading(gate, path, |place| {
        let (content, next) = files::read_lines(place, position.max(0) as u64)?;
        let text = decoded(content)?;
        let text = text.strip_prefix('\u{feff}').filter(|_| position <= 0).unwrap_or(&text);
        let unified = text.contains('\r').then(|| text.replace("\r\n", "\n").replace('\r', "\n"));
        let lines: List = unified.as_deref().unwrap_or(text).lines().collect();
        Ok(Value::record([lines.into(), next.map(|it| it as i64).into()]))
    })
}

fn exists(gate: Gate, path: &str) -> Answer<Value> {
    reading(gate, path, |place| Ok(place.status().is_ok()))
}

fn is_link(gate: Gate, path: &str) -> Answer<Value> {
    // The system would follow a link that has a separator after it.
    let bare = Some(path.trim_end_matches('/')).filter(|bare| !bare.is_empty()).unwrap_or(path);
    touching(gate, Kinds::READ, bare, LastLink::Keep, |place| {
        Ok(files::link_status(place).is_ok_and(|status| files::kind(&status) == FileType::Symlink))
    })
}

fn inspect(gate: Gate, path: &str) -> Answer<Value> {
    reading(gate, path, |place| {
        let status = place.status()?;
        Ok(match files::kind(&status) {
            FileType::RegularFile => Value::variant(0, [status.st_size.into()]),
            FileType::Directory => Value::bare(1),
            _ => Value::bare(2),
        })
    })
}

fn modified(gate: Gate, path: &str) -> Answer<Value> {
    reading(gate, path, |place| {
        let status = place.status()?;
        Ok(status
            .st_mtime
            .saturating_mul(1000)
            .saturating_add(status.st_mtime_nsec as i64 / 1_000_000))
    })
}

fn list(gate: Gate, directory: &str) -> Answer<Value> {
    reading(gate, directory, |place| {
        Ok(files::list(place)?
            .iter()
            .map(|(name, _)| path::join(directory, name))
            .collect::<List>())
    })
}

fn children(gate: Gate, directory: &str) -> Answer<Value> {
    let child = |(name, is_directory): (String, bool)| {
        Value::record([path::join(directory, &name).into(), is_directory.into()])
    };
    reading(gate, directory, |place| {
        Ok(files::list(place)?.into_iter().map(child).collect::<List>())
    })
}

fn write_text(gate: Gate, path: &str, content: &str) -> Answer<Value> {
    write_bytes(gate, path, content.as_bytes())
}

fn write_bytes(gate: Gate, path: &str, content: &[u8]) -> Answer<Value> {
    write_whole(gate, path, content, |place, content| {
        files::replace(place, None, |file| file.write_all(content))
    })
}

fn append_text(gate: Gate, path: &str, content: &str) -> Answer<Value> {
    write_whole(gate, path, content.as_bytes(), files::append)
}

fn create_directory(gate: Gate, path: &str) -> Answer<Value> {
    touching(gate, Kinds::WRITE, path, LastLink::Follow, |place| {
        place.create_directories().map(|()| UNIT)
    })
}

fn temporary_directory(gate: Gate) -> Answer<Value> {
    let name = format!("renyi-{:016x}", fastrand::u64(..));
    let path = &*path::join(&std::env::temp_dir().to_string_lossy(), &name);
    touching(gate, Kinds::WRITE, path, LastLink::Keep, |place| {
        files::create_private_directory(place).map(|()| path)
    })
}

fn remove(gate: Gate, path: &str) -> Answer<Value> {
    touching(gate, Kinds::WRITE, path, LastLink::Keep, |place| files::remove(place).map(|()| UNIT))
}

fn copy(mut gate: Gate, source: &str, target: &str) -> Answer<Value> {
    let from = gate.locate(source, Kinds::READ, LastLink::Follow);
    let to = gate.locate(target, Kinds::WRITE, LastLink::Follow);
    let read = Touch::path(Kinds::READ, &from.location);
    let write = Touch::path(Kinds::WRITE, &to.location).named_by(Some(1));
    let content = gate.machine.effects.grant.origins(&[read]);
    gate.pass_carrying(&[read, write], content, |_| {
        let opened = files::open(&from).map_err(|error| failure(source, error))?;
        files::copy(opened, &to).map(|()| UNIT).map_err(|error| failure(target, error))
    })
}

/// Moving shows the content in a new place, so it needs to read the source as well.
fn rename(mut gate: Gate, source: &str, target: &str) -> Answer<Value> {
    let from = gate.locate(source, Kinds::FILESYSTEM, LastLink::Keep);
    let to = gate.locate(target, Kinds::WRITE, LastLink::Keep);
    let [taken, read] = [Kinds::WRITE, Kinds::READ].map(|kinds| Touch::path(kinds, &from.location));
    let write = Touch::path(Kinds::WRITE, &to.location).named_by(Some(1));
    let grant = &gate.machine.effects.grant;
    let content = grant.origins(&[read]) | grant.origins_under(&from.location);
    gate.pass_carrying(&[taken, read.uncounted(), write], content, |_| {
        files::link_status(&from).map_err(|error| failure(source, error))?;
        files::rename(&from, &to).map(|()| UNIT).map_err(|error| {
            let is_forbidden =
                error.kind() == ErrorKind::PermissionDenied && !files::is_movable(&from);
            failure(if is_forbidden { source } else { target }, error)
        })
    })
}
