//! Images on disk, by key. An entry is used only when this very build wrote it, for this user, and
//! it is whole; anything else, and any error, is a miss.
//!
//! An entry is the image, its [`Label`], the image's length and a checksum.

use std::fs::{self, DirBuilder, File};
use std::hash::BuildHasher;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use memmap2::MmapOptions;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Loaded, jit};

/// When the entries take more, the least recently used go.
const MOST_BYTES: u64 = 256 << 20;
/// The folder is trimmed once in so many bytes stored, on average.
const TRIM_EVERY: usize = 4 << 20;
/// What even the smallest file takes on disk.
const BLOCK: u64 = 4096;
const SUFFIX: &str = "renyi-image";

/// An entry's time of last use is kept to within this.
const USE_PRECISION: Duration = Duration::from_secs(3600);

static BUILD: OnceLock<&'static str> = OnceLock::new();

/// What is stored with a program.
#[derive(Serialize, Deserialize)]
pub struct Label<'a> {
    pub note: &'a str,
    /// Each file that the compile looked for, and its content if it was there. Comparing the bytes
    /// is quicker than any hash that a crafted edit could not match.
    #[serde(borrow)]
    pub sources: Vec<(&'a str, Option<&'a [u8]>)>,
}

impl Label<'_> {
    fn is_current(&self) -> bool {
        let mut buffer = [0; 16 << 10];
        self.sources.iter().all(|&(path, content)| match (File::open(path), content) {
            (Ok(file), Some(content)) => holds(file, content, &mut buffer).unwrap_or(false),
            (Err(error), None) => error.kind() == ErrorKind::NotFound,
            _ => false,
        })
    }
}

fn holds(mut file: File, mut content: &[u8], buffer: &mut [u8]) -> Option<bool> {
    loop {
        let length = file.read(buffer).ok()?;
        content = content.strip_prefix(&buffer[..length])?;
        // A read of a regular file stops short only at its end.
        if length < buffer.len() {
            return Some(content.is_empty());
        }
    }
}

/// Names this build of the toolchain. Until then there is no cache.
pub fn identify(build: &'static str) {
    BUILD.get_or_init(|| build);
}

fn path(key: &str) -> Option<PathBuf> {
    let variable =
        |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = variable("RENYI_CACHE_DIR").or_else(|| {
        let caches = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        Some(caches?.join("renyi"))
    })?;
    let name = Sha256::new().chain_update(BUILD.get()?).chain_update(key).finalize();
    Some(folder.join(format!("{name:x}.{SUFFIX}")))
}

/// Guards against damage, and against an entry under another's name; not against forgery, which
/// the file's owner and mode rule out. A damaged copy of a source differs from its file anyway.
fn checksum(path: &Path, image: &[u8], label: &Label) -> [u8; 8] {
    let sources = Vec::from_iter(label.sources.iter().map(|it| (it.0, it.1.map(<[u8]>::len))));
    let covered = (path.file_name(), image, label.note, sources);
    foldhash::quality::FixedState::default().hash_one(covered).to_le_bytes()
}

/// The program under a key and its label, while its sources are unchanged.
pub fn open(key: &str) -> Option<(Loaded, Label<'static>)> {
    let path = path(key)?;
    let file = File::open(&path).ok()?;
    let metadata = file.metadata().ok()?;
    // SAFETY: the call has no conditions.
    let is_private = metadata.uid() == unsafe { libc::geteuid() } && metadata.mode() & 0o022 == 0;
    let mut options = MmapOptions::new();
    options.len(is_private.then_some(metadata.len() as usize)?).populate();
    // SAFETY: only this user can write the file, and an entry is replaced, never rewritten. Where
    // a file system forbids running its files, the entry is copied.
    let memory =
        unsafe { options.map_exec(&file).or_else(|_| jit::executable(0, &options.map(&file)?)) };
    let memory = Box::leak(Box::new(memory.ok()?));
    let (content, sum) = memory.split_last_chunk()?;
    let (content, image_length) = content.split_last_chunk()?;
    let (image, label) = content.split_at_checked(u64::from_le_bytes(*image_length) as usize)?;
    let label: Label = postcard::from_bytes(label).ok()?;
    if *sum != checksum(&path, image, &label) || !label.is_current() {
        return None;
    }
    if metadata.modified().ok()?.elapsed().is_ok_and(|age| age > USE_PRECISION) {
        _ = file.set_modified(SystemTime::now());
    }
    // SAFETY: the entry's name and checksum show that this build wrote it.
    let loaded = unsafe { Loaded::in_place(image) };
    // Like the image, what is decoded from it is left for the system to free.
    std::mem::forget(loaded.clone());
    Some((loaded, label))
}

/// Stores a program with the machine code that its runs have made. Failing is harmless.
pub fn store(key: &str, label: &Label, loaded: &Loaded) {
    let Some(path) = path(key) else { return };
    let draft = path.with_extension(format!("{}.{SUFFIX}", std::process::id()));
    if write(&draft, &path, label, loaded).is_err() {
        _ = fs::remove_file(draft);
    }
}

fn write(draft: &Path, path: &Path, label: &Label, loaded: &Loaded) -> std::io::Result<()> {
    let folder = path.parent().expect("an entry is in a folder");
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(draft)?;
    let image = loaded.to_image();
    let trailer = [(image.len() as u64).to_le_bytes(), checksum(path, &image, label)];
    let mut content = postcard::to_extend(label, image).expect("a label is plain data");
    content.extend(trailer.as_flattened());
    file.write_all(&content)?;
    fs::rename(draft, path)?;
    // A look at every entry costs far more than a small one's store.
    if fastrand::usize(..TRIM_EVERY) < content.len().max(BLOCK as usize) {
        trim(folder)
    } else {
        Ok(())
    }
}

fn trim(folder: &Path) -> std::io::Result<()> {
    let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    let ours = paths.filter(|path| path.extension().is_some_and(|suffix| suffix == SUFFIX));
    let mut entries: Vec<_> = ours.filter_map(|path| Some((path.metadata().ok()?, path))).collect();
    entries.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
    let mut total = 0;
    for (metadata, path) in entries {
        total += metadata.len().max(BLOCK);
        if total > MOST_BYTES {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
