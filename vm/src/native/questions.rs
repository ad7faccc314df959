//! Tests, and the forks that follow from them.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, Value};
use cranelift_frontend::Switch;

use super::TRUSTED;
use super::memory::at;
use super::translate::Translator;
use crate::ir::{Class, Instr, Operand, Order, Test};
use crate::runtime::helpers::Helper;
use crate::value::{Word, layout};

impl Translator<'_, '_> {
    pub fn test_value(&mut self, test: Test, instr: &Instr) -> Value {
        if let Some(holds) = self.simple(test, &instr.args) {
            let bit = self.ins().uextend(I64, holds);
            return self.ins().iadd(bit, bit);
        }
        let (yes, no) = (self.new_block(false), self.new_block(false));
        self.branch(test, instr, yes, no);
        self.open(yes);
        let truth = self.constant(Word::TRUE);
        self.rejoin(truth, no, |this| this.constant(Word::FALSE))
    }

    /// The answer, when it takes no call.
    fn simple(&mut self, test: Test, args: &[Operand]) -> Option<Value> {
        let &[left, right] = args else { unreachable!("a test has two operands") };
        let (Test::Equal(order) | Test::Less(order) | Test::AtMost(order)) = test else {
            let is_range = test == Test::InRange;
            return Some(if is_range {
                self.is_in_range(left, right)
            } else {
                self.words(test, args)
            });
        };
        match order {
            Order::Float | Order::MaybeFloat => {
                let condition = match test {
                    Test::Less(_) => FloatCC::LessThan,
                    Test::AtMost(_) => FloatCC::LessThanOrEqual,
                    _ => FloatCC::Equal,
                };
                let (left, right) = (self.float(left), self.float(right));
                let holds = self.ins().fcmp(condition, left, right);
                let is_same = (order == Order::MaybeFloat).then(|| self.words(Test::Same, args));
                Some(is_same.map_or(holds, |is_same| self.ins().bor(holds, is_same)))
            }
            Order::Integer if !self.may_point(left) && !self.may_point(right) => {
                Some(self.words(test, args))
            }
            _ => None,
        }
    }

    /// The answer for two values that are in their words.
    fn words(&mut self, test: Test, args: &[Operand]) -> Value {
        let (left, right) = (self.word(args[0]), self.word(args[1]));
        let condition = match test {
            Test::Less(Order::Text) => IntCC::UnsignedLessThan,
            Test::AtMost(Order::Text) => IntCC::UnsignedLessThanOrEqual,
            _ => signed(test),
        };
        self.ins().icmp(condition, left, right)
    }

    pub fn branch(&mut self, test: Test, instr: &Instr, yes: Block, no: Block) {
        let holds = self.simple(test, &instr.args).unwrap_or_else(|| {
            let (Test::Equal(order) | Test::Less(order) | Test::AtMost(order)) = test else {
                unreachable!("the other tests are simple")
            };
            let slow = self.new_block(matches!(order, Order::Integer));
            let (left, right) = (self.word(instr.args[0]), self.word(instr.args[1]));
            match (test, order) {
                (_, Order::Integer) => self.unless_small(&instr.args, slow),
                (_, Order::Decimal) => self.unless_same_scale(left, right, slow),
                (Test::Equal(_), _) => {
                    // Only two different objects can be equal without being the same word.
                    let is_same = self.words(Test::Same, &instr.args);
                    self.divert(is_same, true, yes);
                    for (&arg, word) in instr.args.iter().zip([left, right]) {
                        if self.class(arg) != Class::Pointer && !arg.is_constant() {
                            self.unless_pointer(word, no);
                        }
                    }
                    self.jump_then(slow, slow);
                    return self.ask(test, order, instr);
                }
                _ => {
                    // Of Texts, only a short one has this bit.
                    let both = self.ins().band(left, right);
                    let are_short = self.ins().band_imm_u(both, 2);
                    self.divert(are_short, false, slow);
                }
            }
            let holds = self.words(test, &instr.args);
            self.ins().brif(holds, yes, &[], no, &[]);
            self.open(slow);
            self.ask(test, order, instr)
        });
        self.ins().brif(holds, yes, &[], no, &[]);
    }

    fn ask(&mut self, test: Test, order: Order, instr: &Instr) -> Value {
        let operands = [self.word(instr.args[0]), self.word(instr.args[1])];
        let is_equality = matches!(test, Test::Equal(_));
        let answer = self
            .helper(if is_equality { Helper::Equal } else { Helper::comparing(order) }, &operands);
        for position in (0..2).filter(|position| instr.dying >> position & 1 == 1) {
            self.release(instr.args[position]);
        }
        self.ins().icmp_imm_s(if is_equality { IntCC::NotEqual } else { signed(test) }, answer, 0)
    }

    /// `targets` has one block for each of the variants, then one for the others.
    pub fn switch(
        &mut self,
        value: Operand,
        variants: &[(u16, bool)],
        rest: (bool, bool),
        targets: &[Block],
    ) {
        let (word, others) = (self.word(value), targets[variants.len()]);
        let cases = |is_cell| -> Vec<_> {
            let all = variants.iter().zip(targets).filter(|(variant, _)| variant.1 == is_cell);
            all.map(|(variant, &target)| (variant.0, target)).collect()
        };
        let (cells, bare) = (cases(true), cases(false));
        let (has_cells, has_bare) = (rest.0 || !cells.is_empty(), rest.1 || !bare.is_empty());
        if has_cells {
            let bare_block = has_bare.then(|| self.new_block(false));
            if let Some(bare_block) = bare_block {
                let is_cell = self.ins().band_imm_u(word, 1);
                self.divert(is_cell, false, bare_block);
            }
            let tag = self.ins().uload16(I32, TRUSTED, word, at(layout::TAG));
            self.dispatch(tag, cells, rest.0.then_some(others));
            let Some(bare_block) = bare_block else { return };
            self.open(bare_block);
        }
        let index = self.ins().ushr_imm_u(word, 1);
        let index = self.ins().ireduce(I32, index);
        self.dispatch(index, bare, (rest.1 || !has_bare).then_some(others));
    }

    /// Without a block for other indices, the last case needs no test.
    fn dispatch(&mut self, index: Value, mut cases: Vec<(u16, Block)>, others: Option<Block>) {
        let others = others.or_else(|| cases.pop().map(|case| case.1)).expect("there is a way on");
        if cases.len() > 3 {
            let mut switch = Switch::new();
            cases
                .into_iter()
                .for_each(|(variant, target)| switch.set_entry(variant.into(), target));
            return switch.emit(self.builder, index, others);
        }
        for (variant, target) in cases {
            let is_it = self.ins().icmp_imm_u(IntCC::Equal, index, i64::from(variant));
            self.divert(is_it, true, target);
        }
        self.ins().jump(others, &[]);
    }
}

fn signed(test: Test) -> IntCC {
    match test {
        Test::Less(_) => IntCC::SignedLessThan,
        Test::AtMost(_) => IntCC::SignedLessThanOrEqual,
        _ => IntCC::Equal,
    }
}
