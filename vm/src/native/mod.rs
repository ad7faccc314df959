//! Machine code, by Cranelift. It does the common case of each instruction inline, calls the
//! interpreter's own Rust functions for the rest, and hands the call to the interpreter when it
//! stops, so that it needs no code of its own for crashes.
//!
//! *Narrow* code keeps only small Integers in its registers, and so neither tests nor counts them;
//! a big one is another reason to hand over. *Wide* code takes any Integer.
//!
//! The code is for the baseline processor and reaches everything through the machine's slots, in
//! the pinned register. So it needs no linker, and is the same in memory, a cache and the binary.

mod calls;
mod decimals;
mod exits;
mod memory;
mod numbers;
mod questions;
mod texts;
mod translate;

use cranelift_codegen::Context;
use cranelift_codegen::FinalizedRelocTarget;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, ExternalName, InstBuilder, MemFlagsData, Signature};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

use crate::bytecode::{FunctionId, Program};
use crate::ir::{Body, LiveSet, Liveness};
use crate::runtime::slots::{MOST_REGISTERS, Plan, REGISTER_ARGUMENTS};

/// A function with more instructions stays in the interpreter.
const MOST_INSTRUCTIONS: usize = 8000;

/// So does one with more live registers, summed over the instructions that can stop. Each of those
/// has an exit that saves them.
const MOST_SAVES: usize = 200_000;

const TRUSTED: MemFlagsData = MemFlagsData::trusted();

pub struct Job<'a> {
    pub program: &'a Program,
    pub plan: Plan,
    pub function: FunctionId,
    pub body: &'a Body,
    /// 0 for the function's start, else the number of a `Loop`, from 1.
    pub entry: usize,
    pub is_wide: bool,
    pub polls: bool,
    /// The functions that may be called directly, besides this one.
    pub direct: Option<&'a [bool]>,
}

pub struct MachineCode {
    pub bytes: Vec<u8>,
    /// Its direct calls: the place, its kind and addend, and the callee.
    calls: Vec<(u32, Reloc, i64, FunctionId)>,
}

pub struct Compiler {
    isa: OwnedTargetIsa,
    context: Context,
    scratch: FunctionBuilderContext,
}

pub fn fits(body: &Body) -> bool {
    let (size, registers) = (body.size(), body.registers.len());
    size <= MOST_INSTRUCTIONS
        && registers <= MOST_REGISTERS
        && (size * registers <= MOST_SAVES || saves(body) <= MOST_SAVES)
}

fn saves(body: &Body) -> usize {
    let (liveness, mut live, mut total) = (Liveness::of(body), LiveSet::new(body), 0);
    for block in &body.blocks {
        liveness.at_end(block, &mut live);
        for instr in block.instrs.iter().rev() {
            live.step_back(instr);
            total += if instr.op.can_stop() { live.entries().len() } else { 0 };
        }
    }
    total
}

impl Compiler {
    pub fn new() -> Compiler {
        let verifies = std::env::var_os("RENYI_CHECK_LEAKS").is_some().to_string();
        let mut flags = settings::builder();
        for (name, value) in [
            ("opt_level", "speed"),
            ("enable_pinned_reg", "true"),
            ("unwind_info", "false"),
            ("enable_verifier", &verifies),
        ] {
            flags.set(name, value).expect("Cranelift has this setting");
        }
        let host =
            cranelift_native::builder_with_options(false).expect("Cranelift knows this host");
        let isa = host.finish(settings::Flags::new(flags)).expect("the settings suit the host");
        Compiler { isa, context: Context::new(), scratch: FunctionBuilderContext::new() }
    }

    pub fn compile(&mut self, job: &Job) -> Option<MachineCode> {
        let parameters = if job.entry == 0 { job.body.parameters as usize } else { 0 };
        fits(job.body).then(|| {
            self.function(parameters.min(REGISTER_ARGUMENTS), |builder| {
                translate::translate(builder, job)
            })
        })
    }

    /// (slots, code, arguments): calls the code with the slots in the pinned register.
    pub fn trampoline(&mut self) -> MachineCode {
        self.function(3, |builder| {
            let &[slots, code, words] = builder.block_params(builder.current_block().expect("set"))
            else {
                unreachable!("there are three parameters")
            };
            let saved = builder.ins().get_pinned_reg(I64);
            builder.ins().set_pinned_reg(slots);
            let load = |position| builder.ins().load(I64, TRUSTED, words, 8 * position as i32);
            let arguments: Vec<_> = (0..REGISTER_ARGUMENTS).map(load).collect();
            let callee = signature(builder.func.signature.call_conv, REGISTER_ARGUMENTS);
            let callee = builder.import_signature(callee);
            let call = builder.ins().call_indirect(callee, code, &arguments);
            let result = builder.inst_results(call)[0];
            builder.ins().set_pinned_reg(saved);
            builder.ins().return_(&[result]);
        })
    }

    fn function(
        &mut self,
        parameters: usize,
        fill: impl FnOnce(&mut FunctionBuilder),
    ) -> MachineCode {
        self.context.clear();
        self.context.func.signature = signature(self.isa.default_call_conv(), parameters);
        let mut builder = FunctionBuilder::new(&mut self.context.func, &mut self.scratch);
        let start = builder.create_block();
        builder.append_block_params_for_function_params(start);
        builder.switch_to_block(start);
        builder.seal_block(start);
        fill(&mut builder);
        builder.seal_all_blocks();
        builder.finalize(self.isa.frontend_config());
        if let Err(error) = self.context.compile(&*self.isa, &mut Default::default()) {
            panic!("Cranelift refuses a function: {:?}", error.inner);
        }
        let buffer = &self.context.compiled_code().expect("it has just been compiled").buffer;
        let calls = buffer.relocs().iter().map(|reloc| {
            let FinalizedRelocTarget::ExternalName(ExternalName::User(name)) = reloc.target else {
                unreachable!("the code names only functions of the program")
            };
            let callee = self.context.func.params.user_named_funcs()[name].index;
            (reloc.offset, reloc.kind, reloc.addend, callee)
        });
        MachineCode { bytes: buffer.data().to_vec(), calls: calls.collect() }
    }
}

/// Words in, a word out. A caller ignores the result of a helper that has none.
fn signature(convention: CallConv, parameters: usize) -> Signature {
    let word = AbiParam::new(I64);
    Signature { params: vec![word; parameters], returns: vec![word], call_conv: convention }
}

impl MachineCode {
    /// Completes the direct calls, given where this code and each callee will lie.
    pub fn link(&mut self, own: u32, offset_of: impl Fn(FunctionId) -> u32) {
        for &(place, kind, addend, callee) in &self.calls {
            let distance = i64::from(offset_of(callee)) + addend - i64::from(own + place);
            let field = &mut self.bytes[place as usize..].as_chunks_mut().0[0];
            *field = match kind {
                Reloc::X86CallPCRel4 => distance as u32,
                Reloc::Arm64Call => {
                    u32::from_le_bytes(*field) | (distance >> 2) as u32 & 0x03FF_FFFF
                }
                _ => unreachable!("a near call has one of these forms"),
            }
            .to_le_bytes();
        }
    }
}
