//! A self-contained executable: this binary, a program's image, the image's length, and a mark.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use crate::machine::Loaded;

const MARK: [u8; 8] = *b"\0renyi\0\x01";

/// The running binary itself, even when its path has since been given to another build.
fn own_binary() -> io::Result<File> {
    File::open(if cfg!(target_os = "linux") {
        "/proc/self/exe".into()
    } else {
        std::env::current_exe()?
    })
}

/// Replaces the target in one step, so it may be running meanwhile.
pub fn write(program: &Loaded, target: &Path) -> io::Result<()> {
    let image = program.to_compiled_image(false);
    let draft = target.with_added_extension(format!("{}.partial", std::process::id()));
    let mut file = File::options().write(true).create_new(true).mode(0o777).open(&draft)?;
    let mut complete = || {
        io::copy(&mut own_binary()?, &mut file)?;
        file.write_all(&image)?;
        file.write_all([(image.len() as u64).to_le_bytes(), MARK].as_flattened())?;
        fs::rename(&draft, target)
    };
    complete().inspect_err(|_| _ = fs::remove_file(&draft))
}

/// The program at the end of this binary, if there is one.
pub fn read() -> Option<Loaded> {
    let file = own_binary().ok()?;
    let mut tail = [[0; 8]; 2];
    let end = file.metadata().ok()?.len().checked_sub(size_of_val(&tail) as u64)?;
    file.read_exact_at(tail.as_flattened_mut(), end).ok()?;
    let [length, MARK] = tail else { return None };
    let start = end.checked_sub(u64::from_le_bytes(length))?;
    let mut image = vec![0; (end - start) as usize];
    file.read_exact_at(&mut image, start).ok()?;
    // SAFETY: `write` attached the image to a copy of the very binary that made it.
    unsafe { Loaded::from_image(&image) }.ok()
}
