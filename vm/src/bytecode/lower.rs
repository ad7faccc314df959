//! Verifies one function's operations while it turns them into blocks of instructions.

use foldhash::HashMap;

use super::format::{Code, Operation};
use super::link::Linker;
use super::{FunctionId, Shape, TypeId, Types};
use crate::ir::{Block, BlockId, Body, Instr, Liveness, Op, Operand, Reg, Register, Site, Test};
use crate::value::{Value, Word};

/// Bounds the work of checking that registers are written before they are read.
const LIVENESS_BUDGET: usize = 20_000_000;

pub type Checked<T = ()> = Result<T, String>;

pub struct Lowering<'a> {
    pub linker: &'a mut Linker,
    pub types: &'a Types,
    pub function: FunctionId,
    pub body: Body,
    /// How often the file writes each of its registers. The VM's own come after them.
    writes: Vec<u32>,
    /// The values of those that hold nothing but literals.
    pub fixed: HashMap<Reg, Value>,
    /// The block of each label, and whether it has been placed.
    labels: Vec<Option<(BlockId, bool)>>,
    pub current: BlockId,
}

impl<'a> Lowering<'a> {
    pub fn new(linker: &'a mut Linker, types: &'a Types, function: FunctionId) -> Self {
        let entry = &linker.functions[function as usize];
        let body = Body {
            parameters: entry.parameters.len() as u32,
            registers: entry.parameters.iter().map(|&ty| Register::of(types, ty)).collect(),
            blocks: vec![Block::default()],
            sites: vec![Site { function, line: entry.line, caller: None }],
            ..Body::default()
        };
        let writes = vec![1; body.registers.len()];
        Lowering {
            linker,
            types,
            function,
            body,
            writes,
            fixed: HashMap::default(),
            labels: Vec::new(),
            current: 0,
        }
    }

    pub fn lower(mut self, registers: &[TypeId], operations: &[Operation]) -> Checked<Body> {
        for &ty in registers {
            self.body.add_register(self.linker.register(self.types, ty)?);
        }
        self.writes.resize(self.body.registers.len(), 0);
        self.labels = vec![None; 2 * operations.len()];
        for operation in operations {
            let cursor = operation.right.filter(|_| operation.kind == Code::Next);
            let fields = operation.fields.iter().copied().filter(|_| operation.kind == Code::Case);
            for reg in [operation.into, operation.error, cursor].into_iter().chain(fields).flatten()
            {
                self.writes.get_mut(reg as usize).into_iter().for_each(|count| *count += 1);
            }
        }
        for (index, operation) in operations.iter().enumerate() {
            let place = |problem| format!("operation {index} ({:?}): {problem}", operation.kind);
            self.operation(operation).map_err(place)?;
        }
        self.finish()
    }

    pub fn finish(mut self) -> Checked<Body> {
        if let Some(label) = self.labels.iter().position(|it| matches!(it, Some((_, false)))) {
            return Err(format!("label {label} is never placed"));
        }
        // The open block is recognised after sorting by its end, a jump to nowhere.
        self.end(Op::Jump, Vec::new(), Vec::new());
        self.body.sort_blocks();
        if self.body.blocks.iter().any(|it| it.end().op == Op::Jump && it.targets.is_empty()) {
            return Err("its code runs off the end".into());
        }
        let liveness = Liveness::within(&self.body, LIVENESS_BUDGET).ok_or("it is too large")?;
        match liveness.0[0].iter().find(|entry| entry.0 >= self.body.parameters) {
            Some((reg, _)) => Err(format!("register {reg} may be read before it is written")),
            None => {
                super::first_entry::list_first_entries(&mut self.body, self.linker, self.types);
                Ok(self.body)
            }
        }
    }

    fn operation(&mut self, it: &Operation) -> Checked {
        match it.kind {
            Code::Line => self.line(present(it.index)?),
            Code::Label => self.place(present(it.label)?)?,
            Code::Jump => {
                let target = self.label(it.label)?;
                self.end(Op::Jump, Vec::new(), vec![target]);
            }
            Code::JumpIf | Code::JumpUnless => {
                let args = vec![self.boolean(it.source)?, self.body.add_index(0)];
                self.jump_when(it.kind == Code::JumpUnless, Test::Same, args, it.label)?;
            }
            Code::JumpEqual | Code::JumpUnequal | Code::JumpLess | Code::JumpAtMost => {
                let (test, args) = self.comparison(it)?;
                self.jump_when(it.kind != Code::JumpUnequal, test, args, it.label)?;
            }
            Code::TestEqual | Code::TestLess | Code::TestAtMost => {
                let (test, args) = self.comparison(it)?;
                self.boolean(it.into)?;
                self.write(it.into, Op::Test(test), args)?;
            }
            Code::Negate => {
                self.boolean(it.into)?;
                self.write(it.into, Op::Not, vec![self.boolean(it.source)?])?;
            }
            Code::Combine => {
                let value = self.fitting(it.right, self.type_of(it.into)?)?;
                let earlier = self.fitting(it.source, self.type_of(it.source)?)?;
                self.write(it.into, Op::Move, vec![value, earlier])?;
            }
            Code::Literal | Code::Absent | Code::Reference => self.constant(it)?,
            Code::Move => {
                let source = self.fitting(it.source, self.type_of(it.into)?)?;
                self.write(it.into, Op::Move, vec![source])?;
            }
            Code::Add | Code::Subtract | Code::Multiply => self.arithmetic(it)?,
            Code::Divide | Code::Remainder | Code::Power => self.arithmetic(it)?,
            Code::Join => self.join(it)?,
            Code::Build => self.build(it)?,
            Code::BuildList | Code::BuildMap => self.collection(it)?,
            Code::Field => self.field(it)?,
            Code::Update => self.update(it)?,
            Code::Unwrap => self.unwrap(it)?,
            Code::Case => self.case(it)?,
            Code::Next => self.next(it)?,
            Code::Constant | Code::Call | Code::Try | Code::CallValue | Code::TryValue => {
                self.call_operation(it)?;
            }
            Code::Raise => self.raise(it)?,
            Code::Narrow => self.narrow(it)?,
            Code::Return | Code::Fail | Code::Crash => self.leave(it)?,
        }
        Ok(())
    }

    fn leave(&mut self, it: &Operation) -> Checked {
        let function = &self.linker.functions[self.function as usize];
        let (op, operand) = match (it.kind, function.result) {
            (Code::Crash, _) => (Op::Crash, self.shaped(it.source, "Text", &Shape::Text)?),
            (Code::Fail, _) if !function.can_fail => return Err("the function cannot fail".into()),
            (Code::Fail, _) => (Op::Fail, self.failure(it.source)?),
            (_, Some(result)) => (Op::Return, self.fitting(it.source, result)?),
            (_, None) if it.source.is_some() => return Err("the function has no result".into()),
            (_, None) => (Op::Return, self.body.add_index(0)),
        };
        self.end(op, vec![operand], Vec::new());
        Ok(())
    }

    fn line(&mut self, line: u32) {
        self.body.sites.push(Site { function: self.function, line, caller: None });
    }

    pub fn site(&self) -> u32 {
        self.body.sites.len() as u32 - 1
    }

    pub fn label(&mut self, label: Option<u32>) -> Checked<BlockId> {
        let label = present(label)?;
        let entry = self.labels.get_mut(label as usize).ok_or("the label is out of range")?;
        Ok(entry.get_or_insert_with(|| (self.body.add_block(Block::default()), false)).0)
    }

    fn place(&mut self, label: u32) -> Checked {
        let block = self.label(Some(label))?;
        if self.labels[label as usize].replace((block, true)) == Some((block, true)) {
            return Err(format!("label {label} is placed twice"));
        }
        self.end_then(Op::Jump, Vec::new(), vec![block], block);
        Ok(())
    }

    pub fn new_block(&mut self) -> BlockId {
        self.body.add_block(Block::default())
    }

    pub fn emit(&mut self, op: Op, into: Option<Reg>, args: Vec<Operand>) {
        let instr = Instr::new(op, into, args, self.site());
        self.body.blocks[self.current as usize].instrs.push(instr);
    }

    /// Emits an instruction whose result goes to a new register.
    pub fn compute(&mut self, register: Register, op: Op, args: Vec<Operand>) -> Operand {
        let into = self.body.add_register(register);
        self.emit(op, Some(into), args);
        into.into()
    }

    /// Ends the current block and goes on in `next`.
    pub fn end_then(&mut self, op: Op, args: Vec<Operand>, targets: Vec<BlockId>, next: BlockId) {
        self.emit(op, None, args);
        self.body.blocks[self.current as usize].targets = targets;
        self.current = next;
    }

    pub fn end(&mut self, op: Op, args: Vec<Operand>, targets: Vec<BlockId>) {
        let unreachable = self.new_block();
        self.end_then(op, args, targets, unreachable);
    }

    /// Goes to `target` when the test's answer is `answer`, else on.
    pub fn branch(&mut self, answer: bool, test: Test, args: Vec<Operand>, target: BlockId) {
        let next = self.new_block();
        let targets = if answer { vec![target, next] } else { vec![next, target] };
        self.end_then(Op::Branch(test), args, targets, next);
    }

    pub fn jump_when(
        &mut self,
        answer: bool,
        test: Test,
        args: Vec<Operand>,
        label: Option<u32>,
    ) -> Checked {
        let target = self.label(label)?;
        self.branch(answer, test, args, target);
        Ok(())
    }

    /// The operands of a test for `nothing`.
    pub fn and_nothing(&mut self, operand: Operand) -> Vec<Operand> {
        vec![operand, self.body.add_word(Word::NOTHING, self.body.register(operand).optional())]
    }

    /// Emits an instruction whose result has the type of the file's register `into`.
    pub fn write(&mut self, into: Option<u32>, op: Op, args: Vec<Operand>) -> Checked {
        self.write_as(self.type_of(into)?, into, op, args)
    }

    /// Emits an instruction whose result, of type `ty`, goes to the file's register `into`. Only
    /// a move writes a register that is written twice, or that is wider than the value.
    pub fn write_as(
        &mut self,
        ty: TypeId,
        into: Option<u32>,
        op: Op,
        args: Vec<Operand>,
    ) -> Checked {
        let declared = self.type_of(into)?;
        self.expect(ty, declared)?;
        if op == Op::Move || ty == declared && self.is_written_once(present(into)?) {
            self.emit(op, into, args);
        } else {
            let result = self.compute(Register::of(self.types, ty), op, args);
            self.emit(Op::Move, into, vec![result]);
        }
        Ok(())
    }

    pub fn is_written_once(&self, reg: Reg) -> bool {
        self.writes.get(reg as usize) == Some(&1)
    }

    pub fn type_of(&self, reg: Option<u32>) -> Checked<TypeId> {
        match present(reg)? as usize {
            reg if reg < self.writes.len() => Ok(self.body.registers[reg].ty),
            reg => Err(format!("register {reg} does not exist")),
        }
    }

    pub fn shape_of(&self, reg: Option<u32>) -> Checked<&'a Shape> {
        Ok(self.types.shape(self.type_of(reg)?))
    }

    pub fn expect(&self, found: TypeId, wanted: TypeId) -> Checked {
        if self.types.widens(found, wanted) {
            return Ok(());
        }
        let name = |ty: TypeId| format!("type {ty} {}", self.types[ty].name).trim().to_owned();
        Err(format!("a value of {} does not fit {}", name(found), name(wanted)))
    }

    /// A register of the file whose value may stand where `wanted` is declared.
    pub fn fitting(&self, reg: Option<u32>, wanted: TypeId) -> Checked<Operand> {
        self.expect(self.type_of(reg)?, wanted)?;
        Ok(present(reg)?.into())
    }

    pub fn all_fitting(&self, regs: &[u32], wanted: &[TypeId]) -> Checked<Vec<Operand>> {
        if regs.len() != wanted.len() {
            return Err(format!("it has {} parts, not {}", regs.len(), wanted.len()));
        }
        regs.iter().zip(wanted).map(|(&reg, &ty)| self.fitting(Some(reg), ty)).collect()
    }

    pub fn shaped(&self, reg: Option<u32>, name: &str, shape: &Shape) -> Checked<Operand> {
        if !self.shape_of(reg)?.is_like(shape) {
            return Err(format!("register {} is not a {name}", present(reg)?));
        }
        Ok(present(reg)?.into())
    }

    fn boolean(&self, reg: Option<u32>) -> Checked<Operand> {
        self.shaped(reg, "Boolean", &Shape::Boolean)
    }

    pub fn failure(&self, reg: Option<u32>) -> Checked<Operand> {
        self.shaped(reg, "failure", &Shape::Failure)
    }
}

pub fn present(operand: Option<u32>) -> Checked<u32> {
    operand.ok_or_else(|| "an operand is missing".into())
}
