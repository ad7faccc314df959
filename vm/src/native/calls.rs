//! Calls of code, of primitives and of helpers.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    ExtFuncData, ExternalName, FuncRef, InstBuilder, SigRef, StackSlot, StackSlotData,
    StackSlotKind, UserExternalName, Value,
};
use foldhash::HashMap;

use super::signature;
use super::translate::Translator;
use crate::bytecode::FunctionId;
use crate::interpreter::Exit;
use crate::ir::{Instr, Op, Operand};
use crate::runtime::helpers::Helper;
use crate::runtime::slots::{self, REGISTER_ARGUMENTS};
use crate::value::Word;

#[derive(Default)]
pub struct Imports {
    signatures: [Option<SigRef>; REGISTER_ARGUMENTS + 1],
    functions: HashMap<FunctionId, FuncRef>,
    /// Where a primitive's arguments are put.
    arguments: Option<StackSlot>,
}

impl Translator<'_, '_> {
    pub fn call_instruction(&mut self, instr: &Instr) {
        let result = match instr.op {
            Op::Constant(function, index) => return self.constant_value(function, index),
            Op::Call(callee) if self.job.program.functions[callee].kind.is_code() => {
                self.call_code(callee, &instr.args)
            }
            Op::Call(callee) => self.call_primitive(callee, &instr.args),
            _ => self.call_value(&instr.args),
        };
        if instr.into.is_some_and(|into| self.is_narrow(into.into())) {
            self.define(result);
        } else {
            self.stop_on(result);
            self.set_result(result);
        }
    }

    pub fn stop_on(&mut self, result: Value) {
        let has_stopped = self.ins().icmp_imm_s(IntCC::Equal, result, Word::STOPPED.0 as i64);
        self.leave_if(has_stopped, Exit::Stopped);
    }

    fn constant_value(&mut self, function: FunctionId, index: u32) {
        let known = self.slot(self.job.plan.constants + index as usize);
        // Both marks of a constant without a value lie in this range, and no value does.
        let distance = self.ins().iadd_imm_s(known, -(slots::UNDER_WAY.0 as i64));
        let others = self.ins().band_imm_s(distance, !(slots::UNSET.0 - slots::UNDER_WAY.0) as i64);
        let unknown = self.new_block(true);
        self.divert(others, false, unknown);
        let value = self.rejoin(known, unknown, |this| {
            let arguments = [this.slot(slots::MACHINE), this.number(function), this.number(index)];
            let value = this.helper(Helper::Constant, &arguments);
            this.stop_on(value);
            value
        });
        self.define(value);
    }

    fn call_code(&mut self, callee: FunctionId, args: &[Operand]) -> Value {
        let arguments = self.pass(args);
        let is_direct = match self.job.direct {
            Some(direct) => direct[callee as usize],
            None => callee == self.job.function && self.job.entry == 0,
        };
        if is_direct {
            let callee = self.import(callee, arguments.len());
            let call = self.ins().call(callee, &arguments);
            return self.builder.inst_results(call)[0];
        }
        let note = self.number(callee);
        self.set_slot(slots::NOTE, note);
        let address = self.slot(slots::ENTRIES + callee as usize);
        self.call_address(address, &arguments)
    }

    fn call_value(&mut self, args: &[Operand]) -> Value {
        let (&function, args) = args.split_last().expect("the function comes last");
        let (arguments, function) = (self.pass(args), self.word(function));
        let callee = self.ins().ushr_imm_u(function, 1);
        self.set_slot(slots::NOTE, callee);
        let (base, offset) = (self.ins().get_pinned_reg(I64), self.ins().ishl_imm_u(function, 2));
        let entry = self.ins().iadd(base, offset);
        let address = self.load(entry, 8 * slots::ENTRIES as i32);
        self.call_address(address, &arguments)
    }

    /// Puts the arguments that no register is left for into the slots, and gives the others.
    fn pass(&mut self, args: &[Operand]) -> Vec<Value> {
        for (position, &arg) in args.iter().enumerate().skip(REGISTER_ARGUMENTS) {
            let value = self.value(arg);
            self.set_slot(slots::SPILL + position, value);
        }
        args.iter().take(REGISTER_ARGUMENTS).map(|&arg| self.word(arg)).collect()
    }

    pub fn call_primitive(&mut self, callee: FunctionId, args: &[Operand]) -> Value {
        let words = self.on_stack(args);
        let arguments = [self.slot(slots::MACHINE), self.number(callee), words];
        let address = self.slot(slots::ENTRIES + callee as usize);
        self.call_address(address, &arguments)
    }

    /// The address of a copy of the operands, which lasts until the next one is made.
    pub fn on_stack(&mut self, args: &[Operand]) -> Value {
        let area = *self.imports.arguments.get_or_insert_with(|| {
            self.builder.create_sized_stack_slot(StackSlotData::new(
                StackSlotKind::ExplicitSlot,
                0,
                3,
            ))
        });
        let size = &mut self.builder.func.sized_stack_slots[area].size;
        *size = (*size).max(8 * args.len() as u32);
        for (position, &arg) in args.iter().enumerate() {
            let value = self.value(arg);
            self.ins().stack_store(I64, value, area, 8 * position as i32);
        }
        self.ins().stack_addr(I64, area, 0)
    }

    pub fn helper(&mut self, helper: Helper, arguments: &[Value]) -> Value {
        let address = self.slot(helper.slot());
        self.call_address(address, arguments)
    }

    fn call_address(&mut self, address: Value, arguments: &[Value]) -> Value {
        let signature = self.signature(arguments.len());
        let call = self.ins().call_indirect(signature, address, arguments);
        self.builder.inst_results(call)[0]
    }

    fn signature(&mut self, parameters: usize) -> SigRef {
        *self.imports.signatures[parameters].get_or_insert_with(|| {
            self.builder
                .import_signature(signature(self.builder.func.signature.call_conv, parameters))
        })
    }

    fn import(&mut self, callee: FunctionId, parameters: usize) -> FuncRef {
        let signature = self.signature(parameters);
        *self.imports.functions.entry(callee).or_insert_with(|| {
            let name =
                self.builder.func.declare_imported_user_function(UserExternalName::new(0, callee));
            let name = ExternalName::user(name);
            self.builder.import_function(ExtFuncData {
                name,
                signature,
                colocated: true,
                patchable: false,
            })
        })
    }
}
