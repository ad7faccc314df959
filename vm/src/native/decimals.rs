//! The fast paths of Decimals that fit the word: a coefficient above a scale and a mark.

use cranelift_codegen::ir::{Block, InstBuilder, Value};

use super::translate::Translator;
use crate::ir::{Fast, Operand};
use crate::value::Word;

const MARK: i64 = Word::DECIMAL_MARK as i64;
const COEFFICIENT_SHIFT: i64 = 11;
/// The bits of the scale and the mark.
const LOW_BITS: i64 = (1 << COEFFICIENT_SHIFT) - 1;

impl Translator<'_, '_> {
    pub fn decimal(&mut self, fast: Fast, args: &[Operand]) -> Value {
        let (left, right) = (self.word(args[0]), self.word(args[args.len() - 1]));
        let slow = self.new_block(true);
        let (result, overflows) = match fast {
            Fast::ToDecimal => {
                self.unless_small(args, slow);
                let factor = self.number(1u64 << (COEFFICIENT_SHIFT - 1));
                let (coefficient, overflows) = self.ins().smul_overflow(left, factor);
                (self.ins().iadd_imm_s(coefficient, MARK), overflows)
            }
            Fast::DecimalMultiply => self.decimal_product(left, right, slow),
            _ => {
                self.unless_same_scale(left, right, slow);
                let coefficient = self.ins().band_imm_s(right, !LOW_BITS);
                if fast == Fast::DecimalAdd {
                    self.ins().sadd_overflow(left, coefficient)
                } else {
                    self.ins().ssub_overflow(left, coefficient)
                }
            }
        };
        self.divert(overflows, true, slow);
        self.or_primitive(result, slow)
    }

    fn decimal_product(&mut self, left: Value, right: Value, slow: Block) -> (Value, Value) {
        let [left_scale, right_scale] = [left, right].map(|word| {
            let unmarked = self.ins().bxor_imm_s(word, MARK);
            self.ins().band_imm_s(unmarked, LOW_BITS)
        });
        // A wrong mark leaves bits below the scale, and too large a scale carries above it.
        let (marks, scale) =
            (self.ins().bor(left_scale, right_scale), self.ins().iadd(left_scale, right_scale));
        let (marks, carry) = (
            self.ins().band_imm_s(marks, Word::MARK_MASK as i64),
            self.ins().band_imm_s(scale, !LOW_BITS),
        );
        let either = self.ins().bor(marks, carry);
        self.divert(either, true, slow);
        let (shifted, factor) = (
            self.ins().band_imm_s(left, !LOW_BITS),
            self.ins().sshr_imm_u(right, COEFFICIENT_SHIFT),
        );
        let (coefficient, overflows) = self.ins().smul_overflow(shifted, factor);
        let unmarked = self.ins().bor(coefficient, scale);
        (self.ins().iadd_imm_s(unmarked, MARK), overflows)
    }

    /// Goes to `other` unless both are small Decimals of one scale, whose words are in order.
    pub fn unless_same_scale(&mut self, left: Value, right: Value, other: Block) {
        let differences = self.ins().bxor(left, right);
        let (scales, marked) =
            (self.ins().band_imm_u(differences, LOW_BITS), self.ins().bxor_imm_u(left, MARK));
        let marks = self.ins().band_imm_u(marked, Word::MARK_MASK as i64);
        let either = self.ins().bor(scales, marks);
        self.divert(either, true, other);
    }
}
