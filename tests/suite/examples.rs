//! The programs in `examples/` and in the manual. `cases` runs each `examples/NAME.expect`.

use std::fs;

use crate::support::{Folder, files_below, repository};

#[test]
fn the_examples_pass_their_own_tests() {
    Folder::copy_of(&repository("examples")).renyi(&["test", "."]).exits(0).shows(" 0 failed");
}

#[test]
fn every_example_has_a_case_or_a_test() {
    let server_tests = include_str!("server.rs");
    for path in files_below(&repository("examples"), "ry") {
        let name = path.file_name().unwrap().to_str().unwrap();
        let source = fs::read_to_string(&path).unwrap();
        let is_run = path.with_extension("expect").exists()
            || source.contains("\ntest \"")
            || server_tests.contains(&format!("{name:?}"));
        assert!(is_run || !source.contains("function main("), "nothing runs {}", path.display());
    }
}

/// The content of each fenced block of that language.
fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn the_tour_s_programs_print_what_it_shows() {
    let page = fs::read_to_string(repository("docs/tour.md")).unwrap();
    let (programs, outputs) = (blocks(&page, "renyi"), blocks(&page, "text"));
    assert!(!programs.is_empty() && programs.len() == outputs.len());
    for (program, output) in programs.into_iter().zip(outputs) {
        let folder = Folder::with(&[("main.ry", program)]);
        let run = folder.renyi(&["run", "main.ry"]).exits(0);
        assert_eq!((run.stdout.as_str(), run.stderr.as_str()), (output, ""));
        folder.renyi(&["test"]).exits(0);
        folder.renyi(&["format", "--check"]).exits(0);
    }
}

#[test]
fn the_cheat_sheet_s_program_is_sound() {
    let page = fs::read_to_string(repository("docs/cheat-sheet.md")).unwrap();
    let folder = Folder::with(&[("shop.ry", blocks(&page, "renyi")[0])]);
    assert_eq!(folder.renyi(&["check", "shop.ry"]).exits(0).stdout, "");
    folder.renyi(&["test", "shop.ry"]).exits(0).shows("2 passed");
    folder.renyi(&["format", "--check", "shop.ry"]).exits(0);
    folder.renyi(&["run", "shop.ry"]).exits(0).shows("total");
}

#[test]
fn the_program_on_the_rebis_page_runs() {
    let page = fs::read_to_string(repository("docs/rebis.md")).unwrap();
    let folder = Folder::with(&[("shout.ry", blocks(&page, "renyi")[0])]);
    folder.renyi(&["run", "shout.ry"]).exits(0).shows("HELLO!");
}

#[test]
fn the_readme_s_program_runs_and_its_table_lists_every_page() {
    let readme = fs::read_to_string(repository("README.md")).unwrap();
    let program = blocks(&readme, "renyi")[0];
    let folder = Folder::with(&[("main.ry", program), ("data/report.txt", "one\ntwo\n")]);
    assert_eq!(folder.renyi(&["run", "main.ry"]).exits(0).stdout, "2 lines\n");
    for page in files_below(&repository("docs"), "md") {
        let link = format!("(docs/{})", page.file_name().unwrap().display());
        assert!(readme.contains(&link), "the README has no link {link}");
    }
}
