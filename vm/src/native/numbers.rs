//! The fast paths of arithmetic.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, Value};

use super::translate::Translator;
use crate::interpreter::Exit;
use crate::ir::{Fast, Instr, Op, Operand};
use crate::runtime::helpers::{Helper, OPERATORS};
use crate::runtime::slots;

impl Translator<'_, '_> {
    pub fn fast(&mut self, fast: Fast, instr: &Instr) {
        let result = match fast {
            Fast::Append => self.append(instr),
            Fast::Shorten { is_counted } => self.shorten(instr.args[0], is_counted),
            Fast::Replace => self.replace_item(instr),
            Fast::Vacate => self.vacate(instr),
            Fast::TextLength => self.text_length(instr.args[0]),
            Fast::FloatAdd | Fast::FloatSubtract | Fast::FloatMultiply | Fast::FloatDivide => {
                self.float_arithmetic(fast, instr)
            }
            Fast::TableLength => self.length(instr.args[0]),
            Fast::DecimalAdd | Fast::DecimalSubtract | Fast::DecimalMultiply | Fast::ToDecimal => {
                self.decimal(fast, &instr.args)
            }
            Fast::PastCharacter | Fast::Character => {
                self.character(fast, instr.args[0], instr.args[1])
            }
            Fast::FloatLarger | Fast::FloatSmaller => {
                let (own, other) = (self.float(instr.args[0]), self.float(instr.args[1]));
                let beats = if fast == Fast::FloatLarger {
                    FloatCC::GreaterThan
                } else {
                    FloatCC::LessThan
                };
                let is_beaten = self.ins().fcmp(beats, other, own);
                self.ins().select(is_beaten, other, own)
            }
            Fast::FloatAbsolute => {
                let number = self.float(instr.args[0]);
                self.ins().fabs(number)
            }
            Fast::SquareRoot => {
                let (number, zero) = (self.float(instr.args[0]), self.ins().f64const(0.0));
                let is_negative = self.ins().fcmp(FloatCC::LessThan, number, zero);
                self.leave_if(is_negative, Exit::Interrupted);
                self.ins().sqrt(number)
            }
            _ => self.integer(fast, instr),
        };
        self.set_result(result);
    }

    /// Narrow code hands over where wide code calls.
    fn integer(&mut self, fast: Fast, instr: &Instr) -> Value {
        let slow = if self.job.is_wide { self.new_block(true) } else { self.exit(Exit::Before) };
        self.unless_small(&instr.args, slow);
        let result = self.small(fast, &instr.args, slow);
        if !self.job.is_wide {
            return result;
        }
        let Some(operator) = OPERATORS.iter().position(|&it| it == fast) else {
            return self.or_primitive(result, slow);
        };
        self.rejoin(result, slow, |this| {
            let (left, right) = (this.word(instr.args[0]), this.word(instr.args[1]));
            let (operator, dying) = (this.number(operator as u64), this.number(instr.dying));
            let machine = this.slot(slots::MACHINE);
            let result = this.helper(Helper::Arithmetic, &[machine, operator, dying, left, right]);
            this.stop_on(result);
            result
        })
    }

    /// Goes to `slow` if one of the Integers is big.
    pub fn unless_small(&mut self, integers: &[Operand], slow: Block) {
        let doubtful: Vec<_> = integers.iter().filter(|&&it| self.may_point(it)).collect();
        let words: Vec<_> = doubtful.into_iter().map(|&it| self.word(it)).collect();
        if let Some(all) = words.into_iter().reduce(|all, word| self.ins().bor(all, word)) {
            let is_big = self.ins().band_imm_u(all, 1);
            self.divert(is_big, true, slow);
        }
    }

    /// The word of the result. A small Integer's word is twice its value.
    fn small(&mut self, fast: Fast, args: &[Operand], slow: Block) -> Value {
        let (left, right) = (self.word(args[0]), self.word(args[args.len() - 1]));
        let is_positive = self.body.word(args[args.len() - 1]).map(|word| word.as_small() > 0);
        let (result, overflows) = match fast {
            // A comparison fuses with its branch, which Cranelift's overflow flag does not.
            Fast::Add | Fast::Subtract if let Some(is_positive) = is_positive => {
                let result = if fast == Fast::Add {
                    self.ins().iadd(left, right)
                } else {
                    self.ins().isub(left, right)
                };
                let grows = is_positive == (fast == Fast::Add);
                let wrong_way =
                    if grows { IntCC::SignedLessThan } else { IntCC::SignedGreaterThan };
                (result, self.ins().icmp(wrong_way, result, left))
            }
            Fast::Add => self.ins().sadd_overflow(left, right),
            Fast::Subtract => self.ins().ssub_overflow(left, right),
            Fast::Multiply => {
                let (word, other) =
                    if args[0].is_constant() { (right, left) } else { (left, right) };
                let factor = self.ins().sshr_imm_u(other, 1);
                self.ins().smul_overflow(word, factor)
            }
            Fast::Quotient | Fast::Remainder => return self.divide(fast, left, args[1], slow),
            Fast::Larger => return self.ins().smax(left, right),
            Fast::Smaller => return self.ins().smin(left, right),
            Fast::Absolute => {
                let zero = self.number(0u8);
                let (negated, overflows) = self.ins().ssub_overflow(zero, left);
                self.divert(overflows, true, slow);
                return self.ins().smax(left, negated);
            }
            Fast::ToFloat => {
                let number = self.ins().sshr_imm_u(left, 1);
                let float = self.ins().fcvt_from_sint(F64, number);
                return if self.job.is_wide { self.cast(float, false) } else { float };
            }
            _ => {
                let number = self.float(args[0]);
                let whole = self.ins().fcvt_to_sint_sat(I64, number);
                self.ins().sadd_overflow(whole, whole)
            }
        };
        self.divert(overflows, true, slow);
        result
    }

    fn divide(&mut self, fast: Fast, left: Value, divisor: Operand, slow: Block) -> Value {
        let right = self.word(divisor);
        let is_quotient = fast == Fast::Quotient;
        let known = self.body.word(divisor).map(|word| word.as_small());
        let whole = |this: &mut Self| {
            if is_quotient { this.ins().sdiv(left, right) } else { this.ins().srem(left, right) }
        };
        let result = if known.is_some_and(|divisor| divisor > 0) {
            // Without a sign, a division by a constant is a shift or one multiplication.
            let (is_negative, negative) =
                (self.ins().icmp_imm_s(IntCC::SignedLessThan, left, 0), self.new_block(true));
            self.divert(is_negative, true, negative);
            let usual = if is_quotient {
                self.ins().udiv(left, right)
            } else {
                self.ins().urem(left, right)
            };
            self.rejoin(usual, negative, whole)
        } else {
            self.divert(right, false, slow);
            // Dividing 32 bits is several times as fast on many processors.
            let (both, long) = (self.ins().bor(left, right), self.new_block(false));
            let high_bits = self.ins().ushr_imm_u(both, 32);
            self.divert(high_bits, true, long);
            let (left, right) = (self.ins().ireduce(I32, left), self.ins().ireduce(I32, right));
            let short = if is_quotient {
                self.ins().udiv(left, right)
            } else {
                self.ins().urem(left, right)
            };
            let short = self.ins().uextend(I64, short);
            self.rejoin(short, long, |this| {
                let result = whole(this);
                if is_quotient {
                    // The least small Integer, divided by -1.
                    let is_big = this.ins().icmp_imm_s(IntCC::Equal, result, 1 << 62);
                    this.divert(is_big, true, slow);
                }
                result
            })
        };
        if is_quotient { self.ins().iadd(result, result) } else { result }
    }

    fn float_arithmetic(&mut self, fast: Fast, instr: &Instr) -> Value {
        let (left, right) = (self.float(instr.args[0]), self.float(instr.args[1]));
        let result = match fast {
            Fast::FloatAdd => self.ins().fadd(left, right),
            Fast::FloatSubtract => self.ins().fsub(left, right),
            Fast::FloatMultiply => self.ins().fmul(left, right),
            _ => self.ins().fdiv(left, right),
        };
        if fast == Fast::FloatDivide || !self.is_checked_later(instr) {
            // The difference is zero for a finite number, and else not a number.
            let difference = self.ins().fsub(result, result);
            let is_not_finite = self.ins().fcmp(FloatCC::Unordered, difference, difference);
            self.leave_if(is_not_finite, Exit::Interrupted);
        }
        result
    }

    /// Whether the result only goes into a sum or a product on the same line, with nothing between
    /// that could crash otherwise. That one is not finite if this one is not.
    fn is_checked_later(&self, instr: &Instr) -> bool {
        let Some(result) = instr.into.filter(|&into| self.reads[into as usize] == 1) else {
            return false;
        };
        for later in &self.rest[1..] {
            let is_arithmetic = later.site == instr.site
                && matches!(
                    later.op,
                    Op::Fast(Fast::FloatAdd | Fast::FloatSubtract | Fast::FloatMultiply, _)
                );
            if later.args.contains(&result.into()) {
                return is_arithmetic;
            }
            if !is_arithmetic && !later.op.is_pure() || later.into == Some(result) {
                return false;
            }
        }
        false
    }
}
