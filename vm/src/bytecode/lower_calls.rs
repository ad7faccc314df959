//! Verifies and lowers calls, and opens up the primitives that the engines know.

use super::format::{Code, Operation};
use super::lower::{Checked, Lowering, present};
use super::{FunctionId, Kind, Routine, Shape, Signature};
use crate::ir::{BlockId, Body, Cell, Fast, Op, Operand, Reg, Register, Test};
use crate::value::Word;

impl Lowering<'_> {
    pub fn call_operation(&mut self, it: &Operation) -> Checked {
        let (op, signature) = match it.kind {
            Code::CallValue | Code::TryValue => match self.shape_of(it.source)? {
                Shape::Function(signature) => (Op::CallValue, signature.clone()),
                _ => return Err("its source is not a function".into()),
            },
            kind => {
                let callee = self.linker.callee(it.index)?;
                let signature = self.linker.functions[callee as usize].signature();
                match kind {
                    Code::Constant if !signature.parameters.is_empty() => {
                        return Err("the function of a constant has parameters".into());
                    }
                    Code::Constant => (
                        Op::Constant(callee, self.linker.constant(callee)),
                        Signature { can_fail: false, ..signature },
                    ),
                    _ => (Op::Call(callee), signature),
                }
            }
        };
        let mut args = self.all_fitting(&it.parts, &signature.parameters)?;
        if op == Op::CallValue {
            args.push(present(it.source)?.into());
        }
        if it.into.is_some() {
            let result = signature.result.ok_or("the function has no result")?;
            self.expect(result, self.type_of(it.into)?)?;
        }
        let mut handler = None;
        if matches!(it.kind, Code::Try | Code::TryValue) {
            self.failure(it.error)?;
            handler = Some((present(it.error)?, self.label(it.label)?));
        } else if signature.can_fail {
            return Err("the function can fail".into());
        }
        let result = self.call(op, &signature, args, handler.filter(|_| signature.can_fail));
        it.into.map_or(Ok(()), |_| self.write(it.into, Op::Move, vec![result]))
    }

    /// The body of the function that stands for `callee` as a value.
    pub fn adapter(mut self, callee: FunctionId) -> Checked<Body> {
        let signature = self.linker.functions[callee as usize].signature();
        let args = (0..self.body.parameters).map(Operand::from).collect();
        let (failure, failed) = (self.body.add_register(Register::POINTER), self.new_block());
        let handler = signature.can_fail.then_some((failure, failed));
        let result = self.call(Op::Call(callee), &signature, args, handler);
        self.end_then(Op::Return, vec![result], Vec::new(), failed);
        self.end(Op::Fail, vec![failure.into()], Vec::new());
        self.finish()
    }

    /// Gives the result. `inline` relies on the shape of what follows a call that can fail.
    fn call(
        &mut self,
        op: Op,
        signature: &Signature,
        args: Vec<Operand>,
        handler: Option<(Reg, BlockId)>,
    ) -> Operand {
        let register = signature.result.map_or(Register::PLAIN, |ty| Register::of(self.types, ty));
        let Some((error, handler)) = handler else {
            let known = op.callee().and_then(|callee| self.intrinsic(callee, register, &args));
            return known.unwrap_or_else(|| self.compute(register, op, args));
        };
        // Such a failure begins, for the program's author, where the library is called.
        let is_inside_library = op.callee().is_some_and(|callee| {
            let callee = &self.linker.functions[callee as usize];
            !callee.kind.is_code() || callee.name.starts_with("std.")
        });
        let outcome = self.compute(register.optional(), op, args);
        let (failed, returned) = (self.new_block(), self.new_block());
        let test = vec![outcome, self.body.add_word(Word::FAILED, register.optional())];
        self.end_then(Op::Branch(Test::Same), test, vec![failed, returned], failed);
        let mut failure = self.compute(Register::POINTER, Op::Catch, Vec::new());
        if is_inside_library {
            let args = vec![failure, self.here()];
            failure = self.compute(Register::POINTER, Op::Update(Cell::failure(false), 0), args);
        }
        self.emit(Op::Move, Some(error), vec![failure]);
        self.end_then(Op::Jump, Vec::new(), vec![handler], returned);
        self.compute(register, Op::Move, vec![outcome])
    }

    fn intrinsic(
        &mut self,
        callee: FunctionId,
        result: Register,
        args: &[Operand],
    ) -> Option<Operand> {
        let function = &self.linker.functions[callee as usize];
        let Kind::Primitive { .. } = function.kind else { return None };
        let (receiver, args) = (*function.parameters.first()?, args.to_vec());
        let fast = |fast| Op::Fast(fast, callee);
        let op = match function.name.strip_prefix("std.prelude.")? {
            "Integer.quotient" => self.operator(Code::Divide, receiver, receiver),
            "Integer.absolute" => fast(Fast::Absolute),
            "Integer.at_least" => fast(Fast::Larger),
            "Integer.at_most" => fast(Fast::Smaller),
            "Integer.to_float" => fast(Fast::ToFloat),
            "Float.absolute" => fast(Fast::FloatAbsolute),
            "Float.at_least" => fast(Fast::FloatLarger),
            "Float.at_most" => fast(Fast::FloatSmaller),
            "Float.square_root" => fast(Fast::SquareRoot),
            "Float.truncated" => fast(Fast::Truncate),
            "Integer.to_decimal" => fast(Fast::ToDecimal),
            "Map.length" | "Set.length" => fast(Fast::TableLength),
            "Text.length" => fast(Fast::TextLength),
            "List.append" => fast(Fast::Append),
            "List.with_at" => fast(Fast::Replace),
            "List.without_last" => {
                let &Shape::List(item) = self.types.shape(receiver) else { return None };
                fast(Fast::Shorten {
                    is_counted: Register::of(self.types, item).class.is_counted(),
                })
            }
            "List.length" => Op::Length,
            "Text.is_empty" => {
                let empty = self.linker.literal(&Shape::Text, "").ok()?;
                let args = vec![args[0], self.body.add_constant(empty, Register::MIXED)];
                return Some(self.compute(result, Op::Test(Test::Same), args));
            }
            "List.is_empty" => {
                let args = vec![self.compute(Register::INTEGER, Op::Length, args), self.integer(0)];
                return Some(self.compute(result, Op::Test(Test::Same), args));
            }
            "List.largest" => return self.extreme(receiver, args[0], true),
            "List.smallest" => return self.extreme(receiver, args[0], false),
            "List.at" => return self.item(receiver, args[0], args[1]),
            "List.first" => {
                let index = self.integer(0);
                return self.item(receiver, args[0], index);
            }
            "List.last" => {
                let length = self.compute(Register::INTEGER, Op::Length, args.clone());
                let index = self.compute(Register::INTEGER, Op::Step(-1), vec![length]);
                return self.item(receiver, args[0], index);
            }
            _ => return None,
        };
        Some(self.compute(result, op, args))
    }

    fn integer(&mut self, value: u64) -> Operand {
        self.body.add_word(Word(value << 1), Register::INTEGER)
    }

    /// Picks among the Integers of a list that has just been built, which is then seldom needed.
    fn extreme(&mut self, ty: u32, mut list: Operand, is_larger: bool) -> Option<Operand> {
        let &Shape::List(item) = self.types.shape(ty) else { return None };
        if !matches!(self.types.shape(item), Shape::Integer) || self.types[item].compare.is_some() {
            return None;
        }
        // Only moves of the list itself may have come since, so its parts are as they were.
        let mut earlier = self.body.blocks[self.current as usize].instrs.iter().rev();
        let parts = loop {
            let instr = earlier.next().filter(|it| it.into.is_some() && it.into == list.reg())?;
            match instr.op {
                Op::Move => list = instr.args[0],
                Op::BuildList { .. } => break instr.args.clone(),
                _ => return None,
            }
        };
        let callee = self.linker.routine(Routine::Extreme { is_larger }, vec![item; 2], Some(item));
        let pick = Op::Fast(if is_larger { Fast::Larger } else { Fast::Smaller }, callee);
        let register = Register::of(self.types, item);
        let best = parts
            .into_iter()
            .reduce(|best, it| self.compute(register, pick.clone(), vec![best, it]))?;
        Some(self.compute(register.optional(), Op::Move, vec![best]))
    }

    /// The item at an index, or `nothing`.
    fn item(&mut self, ty: u32, list: Operand, index: Operand) -> Option<Operand> {
        let &Shape::List(item) = self.types.shape(ty) else { return None };
        let register = Register::of(self.types, item);
        let result = self.body.add_register(register.optional());
        let (missing, done) = (self.new_block(), self.new_block());
        self.branch(false, Test::InRange, vec![list, index], missing);
        let found = self.compute(register, Op::Item, vec![list, index]);
        self.emit(Op::Move, Some(result), vec![found]);
        self.end_then(Op::Jump, Vec::new(), vec![done], missing);
        let nothing = self.body.add_word(Word::NOTHING, register.optional());
        self.emit(Op::Move, Some(result), vec![nothing]);
        self.end_then(Op::Jump, Vec::new(), vec![done], done);
        Some(result.into())
    }
}
