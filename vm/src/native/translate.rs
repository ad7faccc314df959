//! Walks a function's blocks, and keeps its registers in Cranelift's variables.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Value};
use cranelift_frontend::{FuncInstBuilder, FunctionBuilder, Variable};

use super::calls::Imports;
use super::exits::Exits;
use super::{Job, TRUSTED};
use crate::interpreter::Exit;
use crate::ir::{self, Body, Class, Constant, Instr, LiveSet, Liveness, Op, Operand, Reg};
use crate::machine::Machine;
use crate::passes::queries::asks_appetite;
use crate::runtime::slots::{self, REGISTER_ARGUMENTS};
use crate::value::Word;

pub struct Translator<'a, 'b> {
    pub builder: &'a mut FunctionBuilder<'b>,
    pub job: &'a Job<'a>,
    pub body: &'a Body,
    pub exits: Exits,
    pub imports: Imports,
    /// How often each register is read.
    pub reads: Vec<u32>,
    /// The current instruction's position, and the instructions of its block from it on.
    pub position: u32,
    pub rest: &'a [Instr],
    /// The registers that are live before each instruction of the block, and after the last;
    /// in reverse order.
    pub live: Vec<Vec<Reg>>,
    variables: Vec<Variable>,
    blocks: Vec<Option<Block>>,
}

pub fn translate(builder: &mut FunctionBuilder, job: &Job) {
    let body = job.body;
    let declare =
        |it: &ir::Register| builder.declare_var(if it.class == Class::Float { F64 } else { I64 });
    let variables = body.registers.iter().map(declare).collect();
    let mut translator = Translator {
        blocks: vec![None; body.blocks.len()],
        reads: body.read_counts(),
        exits: Exits::default(),
        imports: Imports::default(),
        live: Vec::new(),
        position: 0,
        rest: &[],
        builder,
        job,
        body,
        variables,
    };
    translator.function();
}

impl<'a, 'b> Translator<'a, 'b> {
    fn function(&mut self) {
        let body = self.body;
        let (liveness, starts, is_head) =
            (Liveness::of(body), body.block_starts(), body.loop_heads());
        let loops = (0..body.blocks.len()).filter(|&it| body.blocks[it].instrs[0].op == Op::Loop);
        let first = std::iter::once(0).chain(loops).nth(self.job.entry).expect("the loop exists");
        self.position = starts[first];
        self.enter(first, liveness.0[first].iter().map(|entry| entry.0).collect());
        let is_reached = body.reached_from(first, |_| true);
        let is_usual = body.reached_from(first, |block| !asks_appetite(self.job.program, block));
        let mut live = LiveSet::new(body);
        for (index, block) in body.blocks.iter().enumerate().filter(|it| is_reached[it.0]) {
            let own = self.block(index as u32);
            self.builder.switch_to_block(own);
            if !is_usual[index] {
                self.builder.set_cold_block(own);
            }
            if !is_head[index] {
                self.builder.seal_block(own);
            }
            liveness.at_end(block, &mut live);
            let registers = |live: &mut LiveSet| live.entries().iter().map(|it| it.0).collect();
            self.live = vec![registers(&mut live)];
            for instr in block.instrs.iter().rev() {
                live.step_back(instr);
                self.live.push(registers(&mut live));
            }
            for (offset, instr) in block.instrs.iter().enumerate() {
                (self.position, self.rest) =
                    (starts[index] + offset as u32, &block.instrs[offset..]);
                if block.end().op == Op::Crash && index > 0 {
                    self.builder.set_cold_block(own);
                    self.leave(Exit::Interrupted);
                    break;
                }
                self.instruction(instr, &block.targets);
                self.live.pop();
            }
        }
        self.finish_exits();
    }

    /// Takes the arguments, or the registers that are live at a loop, and goes to the first block.
    fn enter(&mut self, first: usize, live: Vec<Reg>) {
        let start = self.builder.current_block().expect("the builder is in the first block");
        let passed = self.builder.block_params(start).to_vec();
        let mut integers = Vec::new();
        for &reg in &live {
            let word =
                match passed.get(reg as usize).filter(|_| (reg as usize) < REGISTER_ARGUMENTS) {
                    Some(&word) => word,
                    None => self.slot(slots::SPILL + reg as usize),
                };
            self.set(reg, word);
            integers.extend(self.is_narrow(reg.into()).then_some(word));
        }
        self.live = vec![live];
        if let Some(all) = integers.into_iter().reduce(|all, word| self.ins().bor(all, word)) {
            let is_big = self.ins().band_imm_u(all, 1);
            self.leave_if(is_big, Exit::Before);
        }
        let first = self.block(first as u32);
        self.ins().jump(first, &[]);
    }

    fn instruction(&mut self, instr: &Instr, targets: &[u32]) {
        let first = || instr.args[0];
        let result = match instr.op {
            Op::Move if self.is_narrow(first()) || self.class(first()) == Class::Float => {
                let value = self.value(first());
                return self.set(instr.into.expect("a move has a result"), value);
            }
            Op::Move => self.word(first()),
            Op::Test(test) => self.test_value(test, instr),
            Op::Not => {
                let truth = self.word(first());
                self.ins().bxor_imm_u(truth, Word::TRUE.0 as i64)
            }
            Op::Union => {
                let (left, right) = (self.word(first()), self.word(instr.args[1]));
                self.ins().bor(left, right)
            }
            Op::ReadOrigin(word) => {
                let machine = self.slot(slots::MACHINE);
                self.load(machine, Machine::origin_offset(word))
            }
            Op::WriteOrigin(word) => {
                let (mask, machine) = (self.word(first()), self.slot(slots::MACHINE));
                return self.store(mask, machine, Machine::origin_offset(word));
            }
            Op::Call(_) | Op::CallValue | Op::Constant(..) => return self.call_instruction(instr),
            Op::Fast(fast, _) => return self.fast(fast, instr),
            Op::WriteResult(slot) => {
                let field = self.value(first());
                return self.set_slot(slots::RESULTS + usize::from(slot), field);
            }
            Op::ReadResult(slot) => self.slot(slots::RESULTS + usize::from(slot)),
            Op::Beat => {
                let address = self.ins().get_pinned_reg(I64);
                let address = self.ins().iadd_imm_s(address, 8 * slots::BEAT as i64);
                let beat = self.ins().atomic_load(I64, TRUSTED, address);
                return self.set_result(beat);
            }
            Op::IsNarrow => {
                let is_narrow = self.constant(Word::boolean(!self.job.is_wide));
                return self.set_result(is_narrow);
            }
            Op::Stamp(task) => {
                let stamp = self.slot(self.job.plan.stamp(task));
                return self.set_result(stamp);
            }
            Op::Catch => self.slot(slots::FAILURE),
            Op::Build(cell) => self.build(cell, &instr.args),
            Op::BuildList { is_raw, .. } => self.build_list(is_raw, &instr.args),
            Op::Field(_, slot) => self.field(first(), slot),
            Op::Update(cell, slot) => self.update(cell, slot, first(), instr.args[1]),
            Op::Item => self.item(first(), instr.args[1]),
            Op::Length => {
                let length = self.length(first());
                return self.set_result(length);
            }
            Op::Step(by) => {
                let from = self.word(first());
                let next = self.ins().iadd_imm_s(from, 2 * i64::from(by));
                return self.set_result(next);
            }
            Op::Retain => return self.retain(first()),
            Op::Release => return self.release(first()),
            Op::Take(slot) => return self.take(first(), slot, instr.args[1]),
            Op::Unpack(cell, taken) => return self.unpack(cell, taken, &instr.args),
            Op::Enter | Op::Loop => return self.poll(instr.op == Op::Loop),
            _ => return self.end(instr, targets),
        };
        self.define(result);
    }

    fn end(&mut self, instr: &Instr, targets: &[u32]) {
        let targets: Vec<_> = targets.iter().map(|&target| self.block(target)).collect();
        match &instr.op {
            Op::Jump => _ = self.ins().jump(targets[0], &[]),
            &Op::Branch(test) => self.branch(test, instr, targets[0], targets[1]),
            &Op::Switch { ref variants, cells, bare } => {
                let listed = variants.iter().filter(|variant| variant.1).count();
                let rest =
                    (usize::from(cells) > listed, usize::from(bare) > variants.len() - listed);
                self.switch(instr.args[0], variants, rest, &targets);
            }
            Op::Return => {
                let result = self.word(instr.args[0]);
                self.ins().return_(&[result]);
            }
            Op::Fail => {
                let (failure, failed) = (self.word(instr.args[0]), self.constant(Word::FAILED));
                self.set_slot(slots::FAILURE, failure);
                self.ins().return_(&[failed]);
            }
            _ => self.leave(Exit::Interrupted),
        }
    }

    fn poll(&mut self, is_loop: bool) {
        if is_loop && !self.job.polls {
            return;
        }
        let limit = if is_loop {
            // A plain load would be hoisted out of the loop.
            let slots = self.ins().get_pinned_reg(I64);
            self.ins().atomic_load(I64, TRUSTED, slots)
        } else {
            self.slot(slots::LIMIT)
        };
        let pointer = self.ins().get_stack_pointer(I64);
        let is_past = self.ins().icmp(IntCC::UnsignedLessThan, pointer, limit);
        self.leave_if(is_past, Exit::Interrupted);
    }

    fn block(&mut self, index: u32) -> Block {
        *self.blocks[index as usize].get_or_insert_with(|| self.builder.create_block())
    }

    pub fn ins(&mut self) -> FuncInstBuilder<'_, 'b> {
        self.builder.ins()
    }

    pub fn instr(&self) -> &'a Instr {
        &self.rest[0]
    }

    pub fn class(&self, operand: Operand) -> Class {
        self.body.register(operand).class
    }

    /// Whether it is an Integer that this code knows to be small.
    pub fn is_narrow(&self, operand: Operand) -> bool {
        !self.job.is_wide && self.class(operand) == Class::Integer
    }

    pub fn may_point(&self, operand: Operand) -> bool {
        self.class(operand).is_counted()
            && !self.is_narrow(operand)
            && self.body.word(operand).is_none()
    }

    /// The operand as it is kept: a Float as a number, anything else as a word.
    pub fn value(&mut self, operand: Operand) -> Value {
        match self.body.constant(operand) {
            None => self.builder.use_var(self.variables[operand.index()]),
            Some(Constant::Word(bits)) if self.class(operand) == Class::Float => {
                self.ins().f64const(f64::from_bits(bits))
            }
            Some(Constant::Word(bits)) => self.constant(Word(bits)),
            Some(Constant::Literal(index)) => self.slot(self.job.plan.literals + index as usize),
        }
    }

    pub fn word(&mut self, operand: Operand) -> Value {
        if let Some(word) = self.body.word(operand) {
            return self.constant(word);
        }
        let value = self.value(operand);
        self.cast(value, false)
    }

    pub fn float(&mut self, operand: Operand) -> Value {
        let value = self.value(operand);
        self.cast(value, true)
    }

    pub fn cast(&mut self, value: Value, is_float: bool) -> Value {
        match if is_float { F64 } else { I64 } {
            wanted if self.builder.func.dfg.value_type(value) == wanted => value,
            wanted => self.ins().bitcast(wanted, MemFlagsData::new(), value),
        }
    }

    fn set(&mut self, reg: Reg, value: Value) {
        let value = self.cast(value, self.class(reg.into()) == Class::Float);
        self.builder.def_var(self.variables[reg as usize], value);
    }

    /// Writes the current instruction's result, which is not a big Integer.
    pub fn set_result(&mut self, value: Value) {
        self.set(self.instr().into.expect("it has a result"), value);
    }

    /// Writes the current instruction's result, and hands over if it is an Integer that this code
    /// cannot keep. Says whether it tested for that, which catches `STOPPED` too.
    pub fn define(&mut self, value: Value) -> bool {
        self.set_result(value);
        let is_tested = self.instr().into.is_some_and(|into| self.is_narrow(into.into()));
        if is_tested {
            let is_big = self.ins().band_imm_u(value, 1);
            self.leave_if(is_big, Exit::After);
        }
        is_tested
    }

    pub fn constant(&mut self, word: Word) -> Value {
        self.ins().iconst(I64, word.0 as i64)
    }

    pub fn number(&mut self, number: impl Into<u64>) -> Value {
        self.constant(Word(number.into()))
    }

    pub fn load(&mut self, address: Value, offset: i32) -> Value {
        self.ins().load(I64, TRUSTED, address, offset)
    }

    pub fn store(&mut self, value: Value, address: Value, offset: i32) {
        self.ins().store(TRUSTED, value, address, offset);
    }

    pub fn slot(&mut self, slot: usize) -> Value {
        let slots = self.ins().get_pinned_reg(I64);
        self.load(slots, 8 * slot as i32)
    }

    pub fn set_slot(&mut self, slot: usize, value: Value) {
        let slots = self.ins().get_pinned_reg(I64);
        self.store(value, slots, 8 * slot as i32);
    }

    pub fn new_block(&mut self, is_cold: bool) -> Block {
        let block = self.builder.create_block();
        if is_cold {
            self.builder.set_cold_block(block);
        }
        block
    }

    /// Goes on in a block whose predecessors are all known.
    pub fn open(&mut self, block: Block) {
        self.builder.switch_to_block(block);
        self.builder.seal_block(block);
    }

    /// Goes to `other` when the condition is `answer`, else on.
    pub fn divert(&mut self, condition: Value, answer: bool, other: Block) {
        let next = self.new_block(false);
        let (yes, no) = if answer { (other, next) } else { (next, other) };
        self.ins().brif(condition, yes, &[], no, &[]);
        self.open(next);
    }

    /// Joins the current path, which has computed `usual`, with the one that starts at `other`.
    pub fn rejoin(
        &mut self,
        usual: Value,
        other: Block,
        compute: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let done = self.new_block(false);
        let kind = self.builder.func.dfg.value_type(usual);
        let result = self.builder.append_block_param(done, kind);
        self.ins().jump(done, &[usual.into()]);
        self.open(other);
        let unusual = compute(self);
        self.ins().jump(done, &[unusual.into()]);
        self.open(done);
        result
    }

    /// Ends the current block with a jump to `done`, and goes on in `next`.
    pub fn jump_then(&mut self, done: Block, next: Block) {
        self.ins().jump(done, &[]);
        self.open(next);
    }
}
