//! The `renyi` binary: it starts `compiler/main.ry`, which the build script has turned into
//! machine code.

// Rust's own start reads `/proc/self/maps` to guard a stack that no program runs on, which takes a
// tenth of a short run.
#![no_main]

use renyi_vm::effects::{self, Ending, Request};
use renyi_vm::machine::{Loaded, on_large_stack};
use std::ffi::{CStr, c_char, c_int};
use std::io::Write;

/// The exit status for a fault of ours, as in `sysexits.h`.
const OUR_FAULT: i32 = 70;

/// How the crashes start that the surroundings cause, such as a full disk.
const OUTSIDE: [&str; 2] = ["the console cannot", "the working directory"];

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

#[unsafe(no_mangle)]
extern "C" fn main(count: c_int, words: *const *const c_char) -> c_int {
    effects::settle_streams();
    std::panic::set_hook(Box::new(|panic| our_fault(&panic.to_string())));
    renyi_vm::primitives::host::embed(include!(concat!(env!("OUT_DIR"), "/bundle.rs")));
    renyi_vm::cache::identify(env!("RENYI_BUILD"));
    // SAFETY: the C library passes that many texts.
    let words = (1..count as usize).map(|index| unsafe { CStr::from_ptr(*words.add(index)) });
    let arguments = words.map(|word| match word.to_str() {
        Ok(text) => text.to_owned(),
        Err(_) => end(&format!("the argument {word:?} is not UTF-8"), 1),
    });
    let request = Request { arguments: arguments.collect(), is_last: true, ..Request::default() };
    on_large_stack(|| {
        // SAFETY: the build script wrote the image with this very VM.
        let toolchain = unsafe { Loaded::in_place(&TOOLCHAIN.0) };
        let report = effects::run(&toolchain, &request);
        match report.ending {
            Ending::Finished => exit(0),
            Ending::Exited { code } => exit(code.into()),
            Ending::Crashed { message } if OUTSIDE.iter().any(|it| message.starts_with(it)) => {
                end(&message, 1)
            }
            ending => {
                let callers =
                    report.trace.iter().map(|it| format!("\n  at {}:{}", it.file, it.line));
                our_fault(&format!("{ending:?}{}", callers.collect::<String>()))
            }
        }
    })
}

/// Every run has flushed its output, so this spares the allocator its tidying up.
fn exit(status: i32) -> ! {
    unsafe extern "C" {
        safe fn _exit(status: i32) -> !;
    }
    _exit(status)
}

fn our_fault(problem: &str) -> ! {
    let plea = "this is a fault in Renyi itself, not in your program; please report it";
    end(&format!("{plea}\n{problem}"), OUR_FAULT)
}

fn end(message: &str, status: i32) -> ! {
    _ = writeln!(std::io::stderr(), "renyi: {message}");
    exit(status)
}
