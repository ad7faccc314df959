//! Files and directories, each reached through its [`Place`].

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::sync::Once;

use rustix::buffer::spare_capacity;
use rustix::fs::{self, Access, AtFlags, Dir, FileType, Gid, Mode, OFlags, Stat, Uid};
use rustix::io::Errno;

use crate::effects::place::{LastLink, Place};
use crate::value::MAX_BYTES;

/// How much `read_lines` takes at a time, before it completes the last line.
const BATCH: u64 = 256 << 10;

pub fn kind(status: &Stat) -> FileType {
    FileType::from_raw_mode(status.st_mode)
}

/// Opens anything but a directory.
pub fn open(place: &Place) -> io::Result<(File, Stat)> {
    let file = place.open(OFlags::RDONLY)?;
    let status = fs::fstat(&file)?;
    if kind(&status) == FileType::Directory {
        return Err(Errno::ISDIR.into());
    }
    Ok((file.into(), status))
}

/// Whether reading may wait for someone else, as from a pipe or a terminal.
pub fn is_stream(place: &Place) -> bool {
    place.status().is_ok_and(|it| matches!(kind(&it), FileType::Fifo | FileType::CharacterDevice))
}

pub fn read(place: &Place) -> io::Result<Vec<u8>> {
    let (file, status) = open(place)?;
    let mut content = Vec::new();
    content.try_reserve_exact(within_limit(status.st_size as usize)?)?;
    // One call takes all of an ordinary file, where `read_to_end` would begin with small ones.
    if content.capacity() > 0 {
        match rustix::io::read(&file, spare_capacity(&mut content)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    file.take((MAX_BYTES + 1).saturating_sub(content.len()) as u64).read_to_end(&mut content)?;
    within_limit(content.len())?;
    Ok(content)
}

/// Whole lines from that byte on, and where the next ones start unless the file ends there.
pub fn read_lines(place: &Place, position: u64) -> io::Result<(Vec<u8>, Option<u64>)> {
    let mut file = io::BufReader::new(open(place)?.0);
    file.seek(io::SeekFrom::Start(position))?;
    let mut content = Vec::with_capacity(BATCH as usize + 1024);
    file.by_ref().take(BATCH).read_to_end(&mut content)?;
    while content.last().is_some_and(|last| !b"\r\n".contains(last)) && !file.fill_buf()?.is_empty()
    {
        let ahead = file.buffer();
        let length = memchr::memchr2(b'\r', b'\n', ahead).map_or(ahead.len(), |at| at + 1);
        content.extend_from_slice(&ahead[..length]);
        file.consume(length);
        within_limit(content.len())?;
    }
    if content.ends_with(b"\r") && file.fill_buf()?.starts_with(b"\n") {
        file.read_until(b'\n', &mut content)?;
    }
    let next = position + content.len() as u64;
    Ok((content, (!file.fill_buf()?.is_empty()).then_some(next)))
}

fn within_limit(size: usize) -> io::Result<usize> {
    if size > MAX_BYTES {
        return Err(io::Error::other("the file is larger than the 2 GiB that one value holds"));
    }
    Ok(size)
}

/// The names in a directory in order, each with whether it is a directory itself and no link.
pub fn list(place: &Place) -> io::Result<Vec<(String, bool)>> {
    let mut directory = Dir::new(place.open(OFlags::RDONLY | OFlags::DIRECTORY)?)?;
    let mut children = Vec::new();
    while let Some(entry) = directory.read().transpose()? {
        let name = entry.file_name();
        let Ok(text) = name.to_str() else {
            let name = OsStr::from_bytes(name.to_bytes());
            return Err(io::Error::other(format!("the name {name:?} is not UTF-8")));
        };
        let found = match entry.file_type() {
            FileType::Unknown => {
                kind(&fs::statat(directory.fd()?, name, AtFlags::SYMLINK_NOFOLLOW)?)
            }
            known => known,
        };
        if text != "." && text != ".." {
            children.push((text.to_owned(), found == FileType::Directory));
        }
    }
    children.sort_unstable();
    Ok(children)
}

pub fn append(place: &Place, content: &[u8]) -> io::Result<()> {
    survive_size_limit();
    File::from(place.open(OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE)?).write_all(content)
}

/// Writes beside the file and renames, so that a failed or killed write leaves the old one whole.
/// The new file has that mode, or else the old one's.
pub fn replace(
    place: &Place,
    mode: Option<Mode>,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    survive_size_limit();
    let (directory, name) = place.entry()?;
    let old = match fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => None,
        status => Some(status?),
    };
    match old.as_ref().map(kind) {
        None => {}
        Some(FileType::RegularFile) if !place.is_kernel_file() => {
            fs::accessat(directory, name, Access::WRITE_OK, AtFlags::empty())?;
        }
        Some(FileType::Symlink) if !place.is_walked() && !place.is_kernel_file() => {
            return replace(&Place::walked(&place.location.given, LastLink::Follow), mode, write);
        }
        Some(_) => return write(&mut place.open(OFlags::WRONLY | OFlags::TRUNC)?.into()),
    }
    let mode = mode.or(old.map(|old| Mode::from_raw_mode(old.st_mode & 0o777)));
    let draft = name.with_file_name(format!(".renyi-{:016x}.tmp", fastrand::u64(..)));
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let created = fs::openat(directory, &draft, flags, mode.unwrap_or(Mode::from_raw_mode(0o666)));
    let mut file = File::from(created?);
    // Both are kept where the user and the file system allow it.
    if let Some(old) = old {
        let _ = fs::fchown(&file, Some(Uid::from_raw(old.st_uid)), Some(Gid::from_raw(old.st_gid)));
    }
    if let Some(mode) = mode {
        let _ = fs::fchmod(&file, mode);
    }
    let written =
        write(&mut file).and_then(|()| Ok(fs::renameat(directory, &draft, directory, name)?));
    if written.is_err() {
        let _ = fs::unlinkat(directory, &draft, AtFlags::empty());
    }
    written
}

/// Makes a write past the limit on file sizes an error, where it would be a fatal signal.
fn survive_size_limit() {
    static IGNORED: Once = Once::new();
    // SAFETY: ignoring a signal runs no code.
    IGNORED.call_once(|| _ = unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) });
}

pub fn remove(place: &Place) -> io::Result<()> {
    let (directory, name) = place.entry()?;
    let is_directory = kind(&link_status(place)?) == FileType::Directory;
    let flags = if is_directory { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    Ok(fs::unlinkat(directory, name, flags)?)
}

/// The status of the entry itself, even when it is a link.
pub fn link_status(place: &Place) -> io::Result<Stat> {
    let (directory, name) = place.entry()?;
    Ok(fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)?)
}

pub fn copy((mut source, status): (File, Stat), target: &Place) -> io::Result<()> {
    let mode = Mode::from_raw_mode(status.st_mode & 0o777);
    replace(target, Some(mode), |file| io::copy(&mut source, file).map(drop))
}

/// A file that has to cross file systems is copied, then removed.
pub fn rename(source: &Place, target: &Place) -> io::Result<()> {
    let (from, to) = (source.entry()?, target.entry()?);
    if let (Ok(link), Ok(old)) = (link_status(source), link_status(target))
        && kind(&link) == FileType::Symlink
        && let Ok(end) = fs::statat(from.0, from.1, AtFlags::empty())
        && (end.st_dev, end.st_ino) == (old.st_dev, old.st_ino)
    {
        return Err(io::Error::other("the source is a link to this file, which would be lost"));
    }
    match fs::renameat(from.0, from.1, to.0, to.1) {
        Err(Errno::XDEV) if kind(&link_status(source)?) == FileType::RegularFile => {
            copy(open(source)?, target).and_then(|()| remove(source))
        }
        renamed => Ok(renamed?),
    }
}

/// Whether the system lets the entry be taken out of its directory.
pub fn is_movable(place: &Place) -> bool {
    place.entry().is_ok_and(|(directory, name)| {
        fs::accessat(directory, name.with_file_name("."), Access::WRITE_OK, AtFlags::empty())
            .is_ok()
    })
}

/// Makes a directory that only this user may enter, where none is yet.
pub fn create_private_directory(place: &Place) -> io::Result<()> {
    let (directory, name) = place.entry()?;
    Ok(fs::mkdirat(directory, name, Mode::RWXU)?)
}
