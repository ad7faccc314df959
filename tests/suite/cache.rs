//! The cache never changes what runs.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::support::{Folder, HELLO, Run, check_each, finish};

const APP: &str = r#"module app
  purpose: Prints a word.

import std.console
import words

public function main() needs console
  purpose: Print it.

  console.print(words.word())
end
"#;

fn words(word: &str) -> String {
    let head = "module words\n  purpose: A word.\n\npublic function word() returns Text";
    format!("{head}\n  purpose: The word.\n\n  return \"{word}\"\nend\n")
}

fn cached(folder: &Folder, words: &[&str]) -> Run {
    let mut command = folder.command(words);
    finish(command.env_remove("RENYI_NO_CACHE").env("RENYI_CACHE_DIR", "cache"), "")
}

fn entries(folder: &Folder) -> Vec<PathBuf> {
    let listing = fs::read_dir(folder.path().join("cache")).into_iter().flatten();
    listing.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_repeated_run_uses_its_entry_and_repeats_its_warnings() {
    let folder = Folder::with(&[("hello.ry", &HELLO.replace("end\n", "end \n"))]);
    let first = cached(&folder, &["run", "hello.ry"]).exits(0).says("warning");
    let [entry] = &entries(&folder)[..] else { panic!("one entry is expected") };
    let repeats = || {
        let again = cached(&folder, &["run", "hello.ry"]).exits(0);
        assert_eq!((&again.stdout, &again.stderr), (&first.stdout, &first.stderr));
    };
    // The second run adds the machine code of what was only interpreted.
    repeats();
    let written = entry.metadata().unwrap();
    assert_eq!(written.mode() & 0o077, 0);
    repeats();
    assert_eq!(entry.metadata().unwrap().ino(), written.ino(), "it was compiled again");
}

#[test]
fn any_change_to_what_the_compile_read_is_seen() {
    let folder = Folder::with(&[("app.ry", APP), ("words.renyi", &words("one"))]);
    let run = || cached(&folder, &["run", "app.ry"]);
    run().exits(0).shows("one");
    folder.write("words.renyi", words("two"));
    run().exits(0).shows("two");
    // Files that were looked for and absent.
    folder.write("words.ry", words("six"));
    run().exits(0).shows("six");
    folder.write("renyi.json", "{");
    run().exits(1).shows("manifest-invalid");
    for name in ["renyi.json", "words.ry", "words.renyi"] {
        fs::remove_file(folder.path().join(name)).unwrap();
    }
    run().exits(1).shows("unknown-module");
}

#[test]
fn a_run_and_a_test_have_their_own_entries() {
    let source = format!("{HELLO}\ntest \"sums\"\n  check 1 + 1 is 2\nend\n");
    let folder = Folder::with(&[("hello.ry", &source)]);
    for _ in 0..2 {
        cached(&folder, &["run", "hello.ry"]).exits(0).shows("Hello");
        cached(&folder, &["test", "hello.ry"]).exits(0).shows("1 passed");
        cached(&folder, &["run", "--explain", "hello.ry"]).exits(0).says("Print a greeting.");
        cached(&folder, &["run", "--deny", "console", "hello.ry"]).exits(1);
    }
}

#[test]
fn a_damaged_entry_or_an_unusable_folder_is_ignored() {
    let folder = Folder::with(&[("hello.ry", HELLO)]);
    let run = || assert_eq!(cached(&folder, &["run", "hello.ry"]).exits(0).stderr, "");
    run();
    let entry = entries(&folder).remove(0);
    let mut bytes = fs::read(&entry).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    for damaged in [&bytes[..], &bytes[..bytes.len() / 2], b""] {
        fs::write(&entry, damaged).unwrap();
        run();
    }
    fs::remove_dir_all(folder.path().join("cache")).unwrap();
    folder.write("cache", "a file");
    run();
}

#[test]
fn runs_may_share_an_entry_at_once() {
    let folder = Folder::with(&[("hello.ry", HELLO)]);
    check_each(&[(); 16], |()| match cached(&folder, &["run", "hello.ry"]) {
        Run { status: Some(0), stdout, .. } if stdout == "Hello, world!\n" => Ok(()),
        other => Err(format!("{other:?}")),
    });
    assert_eq!(entries(&folder).len(), 1);
}

#[test]
fn the_cache_can_be_turned_off() {
    let folder = Folder::with(&[("hello.ry", HELLO)]);
    cached(&folder, &["run", "--no-cache", "hello.ry"]).exits(0);
    finish(folder.command(&["run", "hello.ry"]).env("RENYI_CACHE_DIR", "cache"), "").exits(0);
    assert!(entries(&folder).is_empty());
}
