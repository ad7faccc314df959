//! Runs a bytecode file on the bare VM, for work on the VM while the toolchain does not build.
//!
//!     run [--interpret] FILE.ryc [ARGUMENT...]
//!     run --list PART FILE.ryc     the prepared instructions of the functions with PART in their names
//!     run --image TARGET FILE.ryc  compiles every function, and writes the image

use std::process::ExitCode;

use renyi_vm::effects::{self, Ending, Request};
use renyi_vm::machine::{Loaded, on_large_stack};

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let load = |file| Loaded::from_json(&std::fs::read(file).map_err(|error| error.to_string())?);
    match words[..] {
        ["--list", part, file] => print!("{}", load(file)?.listing(part)),
        ["--image", target, file] => std::fs::write(target, load(file)?.to_compiled_image(true))?,
        ["--interpret", file, ref arguments @ ..] => return Ok(run(&load(file)?, arguments, true)),
        [file, ref arguments @ ..] => return Ok(run(&load(file)?, arguments, false)),
        [] => return Err("name a bytecode file".into()),
    }
    Ok(ExitCode::SUCCESS)
}

fn run(loaded: &Loaded, arguments: &[&str], interpret: bool) -> ExitCode {
    let arguments = arguments.iter().map(|&word| word.to_owned()).collect();
    let request = Request { arguments, interpret, ..Request::default() };
    let report = on_large_stack(|| effects::run(loaded, &request));
    let status = match report.ending {
        Ending::Finished => return ExitCode::SUCCESS,
        Ending::Exited { code } => return code.into(),
        Ending::Crashed { .. } => 2,
        _ => 1,
    };
    eprintln!("{:?}", report.ending);
    report.trace.iter().for_each(|it| eprintln!("  at {}:{} in {}", it.file, it.line, it.name));
    status.into()
}
