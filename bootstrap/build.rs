//! Builds the toolchain that goes into the binary: the seed compiles the compiler until a stage
//! equals the one before it, that stage compiles `compiler/main.ry`, and Cranelift compiles the
//! result. `design/bootstrap.md` explains why.

use std::fmt::Write;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use renyi_vm::effects::{self, Ending, Report, Request};
use renyi_vm::machine::{Loaded, on_large_stack};

const SEED: &str = "bootstrap/stage0.ryc";
const LAST_STAGE: usize = 3;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() {
    if let Err(problem) = on_large_stack(build) {
        eprintln!("{problem}");
        std::process::exit(1);
    }
}

fn build() -> Result<()> {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    for input in [SEED, "compiler", "library", "docs"] {
        println!("cargo::rerun-if-changed={input}");
    }
    // Relocating the binary, and loading the unwinder, would take a quarter of a short run.
    if std::env::var("TARGET")?.ends_with("-linux-gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
    let (mut bundle, mut embedded) = (String::new(), Vec::new());
    for path in files_below("library")?.into_iter().chain(files_below("docs")?) {
        embedded.push((&*path.clone().leak(), &*fs::read_to_string(&path)?.leak()));
        writeln!(bundle, "({path:?}, include_str!({:?})),", fs::canonicalize(&path)?)?;
    }
    // The toolchain's constants are computed here, and some read the library.
    renyi_vm::primitives::host::embed(embedded.leak());
    fs::write(out.join("bundle.rs"), format!("&[\n{bundle}]"))?;

    let (identity, stamp) = (identity()?, out.join("identity"));
    println!("cargo::rustc-env=RENYI_BUILD={identity}");
    if fs::read_to_string(&stamp).is_ok_and(|built| built == identity) {
        return Ok(());
    }
    let toolchain = compile(&settled_stage(&out)?, "compiler/main.ry", &out.join("main.ryc"))?;
    let image = load(&toolchain, "compiler/main.ry")?.to_compiled_image(true);
    fs::write(out.join("toolchain.image"), image)?;
    Ok(fs::write(stamp, identity)?)
}

/// The first stage that compiles the compiler into its own bytes.
fn settled_stage(out: &Path) -> Result<Loaded> {
    let mut bytes = fs::read(SEED)?;
    for number in 1..=LAST_STAGE {
        let stage = load(&bytes, &format!("stage {}", number - 1))?;
        let next = compile(&stage, "compiler/compile.ry", &out.join(format!("stage{number}.ryc")))?;
        if std::mem::replace(&mut bytes, next) == bytes {
            return Ok(stage);
        }
    }
    Err(format!("stage {LAST_STAGE} differs from the one before it; the stages are in {out:?}")
        .into())
}

fn load(bytecode: &[u8], name: &str) -> Result<Loaded> {
    Ok(Loaded::from_json(bytecode)
        .map_err(|problem| format!("the VM refuses {name}: {problem}"))?)
}

fn run(stage: &Loaded, source: &str, target: &Path) -> Report {
    let arguments = vec!["--to".into(), target.display().to_string(), source.into()];
    effects::run(stage, &Request { arguments, capture: true, ..Request::default() })
}

fn compile(stage: &Loaded, source: &str, target: &Path) -> Result<Vec<u8>> {
    let report = run(stage, source, target);
    if report.ending == Ending::Finished {
        return Ok(fs::read(target)?);
    }
    let mut problem =
        format!("{}{}compiling {source}: {:?}", report.output, report.errors, report.ending);
    if let Ending::Crashed { .. } = report.ending {
        for caller in report.trace {
            write!(problem, "\n  at {}:{} in {}", caller.file, caller.line, caller.name)?;
        }
    }
    // The advice for an import with errors is to check it, and there may be no binary to do that.
    let advised = report.output.split("`renyi check ").skip(1).filter_map(|it| it.split_once('`'));
    for (module, _) in advised {
        problem += &format!("\n{}", run(stage, module, target).output);
    }
    Err(problem.into())
}

/// Tells this build from any other: the VM, which this script is linked with, and the sources.
fn identity() -> Result<String> {
    let mut hasher = DefaultHasher::new();
    fs::read(std::env::current_exe()?)?.hash(&mut hasher);
    for path in [vec![SEED.to_owned()], files_below("compiler")?, files_below("library")?].concat()
    {
        (&path, fs::read(&path)?).hash(&mut hasher);
    }
    Ok(format!("{:016x}", hasher.finish()))
}

/// The sources, manifests and pages below a folder, sorted.
fn files_below(folder: &str) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.display().to_string();
        if path.is_dir() {
            files.extend(files_below(&name)?);
        } else if path
            .extension()
            .is_some_and(|it| ["ry", "rebis", "json", "md", "py"].map(Some).contains(&it.to_str()))
        {
            files.push(name);
        }
    }
    files.sort();
    Ok(files)
}
