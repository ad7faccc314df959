//! The `renyi` binary: it starts `compiler/main.ry`, which the build script has turned into
//! machine code.

use std::process::exit;

use renyi_vm::effects::{self, Ending, Request};
use renyi_vm::machine::{Loaded, on_large_stack};

/// The exit status for a fault of ours, as in `sysexits.h`.
const OUR_FAULT: i32 = 70;

macro_rules! image {
    () => {
        include_bytes!(concat!(env!("OUT_DIR"), "/toolchain.image"))
    };
}

#[repr(C, align(64))]
struct Image([u8; image!().len()]);

/// Among the binary's own code, so that it runs where it lies.
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__TEXT,__text"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".text.toolchain"))]
static TOOLCHAIN: Image = Image(*image!());

fn main() {
    std::panic::set_hook(Box::new(|panic| our_fault(&panic.to_string())));
    renyi_vm::primitives::host::embed(include!(concat!(env!("OUT_DIR"), "/bundle.rs")));
    renyi_vm::cache::identify(env!("RENYI_BUILD"));
    let arguments = std::env::args_os().skip(1).map(|word| word.into_string());
    let arguments = arguments.collect::<Result<_, _>>().unwrap_or_else(|word| {
        eprintln!("renyi: the argument {word:?} is not UTF-8");
        exit(1)
    });
    on_large_stack(|| {
        // SAFETY: the build script wrote the image with this very VM.
        let toolchain = unsafe { Loaded::in_place(&TOOLCHAIN.0) };
        let report = effects::run(&toolchain, &Request { arguments, ..Request::default() });
        match report.ending {
            Ending::Finished => exit(0),
            Ending::Exited { code } => exit(code.into()),
            ending => {
                let callers =
                    report.trace.iter().map(|it| format!("\n  at {}:{}", it.file, it.line));
                our_fault(&format!("{ending:?}{}", callers.collect::<String>()))
            }
        }
    })
}

fn our_fault(problem: &str) -> ! {
    eprintln!(
        "renyi: this is a fault in Renyi itself, not in your program; please report it\n{problem}"
    );
    exit(OUR_FAULT)
}
