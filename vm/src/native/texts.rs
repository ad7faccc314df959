//! The fast paths of Texts, short or on the heap, for ASCII.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, Value};

use super::TRUSTED;
use super::memory::at;
use super::translate::Translator;
use crate::ir::{Fast, Operand};
use crate::value::{Word, layout};

impl Translator<'_, '_> {
    pub fn text_length(&mut self, text: Operand) -> Value {
        let (text, short, slow) = (self.word(text), self.new_block(false), self.new_block(true));
        self.unless_pointer(text, short);
        let characters = self.load(text, at(layout::TEXT_CHARACTERS));
        let length = self.ins().iadd(characters, characters);
        self.rejoin(length, short, |this| {
            let beyond_ascii = this.ins().band_imm_u(text, 0x8080_8080_8080_8000_u64 as i64);
            this.divert(beyond_ascii, true, slow);
            let length = this.short_length(text);
            this.or_primitive(length, slow)
        })
    }

    /// A short Text's bytes, as an Integer's word.
    fn short_length(&mut self, text: Value) -> Value {
        let shifted = self.ins().ushr_imm_u(text, 4);
        self.ins().band_imm_u(shifted, 0b1110)
    }

    /// The character at a cursor, or the cursor after it.
    pub fn character(&mut self, fast: Fast, text: Operand, cursor: Operand) -> Value {
        let (short, slow) = (self.new_block(false), self.new_block(true));
        self.unless_small(&[cursor], slow);
        let (text, cursor) = (self.word(text), self.word(cursor));
        let unless_below = |this: &mut Self, limit| {
            let is_inside = this.ins().icmp(IntCC::UnsignedLessThan, cursor, limit);
            this.divert(is_inside, false, slow);
        };
        self.unless_pointer(text, short);
        let bytes = self.load(text, at(layout::TEXT_BYTES));
        let limit = self.ins().iadd(bytes, bytes);
        unless_below(self, limit);
        let (data, offset) =
            (self.load(text, at(layout::TEXT_DATA)), self.ins().ushr_imm_u(cursor, 1));
        let address = self.ins().iadd(data, offset);
        let byte = self.ins().uload8(I64, TRUSTED, address, 0);
        let byte = self.rejoin(byte, short, |this| {
            let limit = this.short_length(text);
            unless_below(this, limit);
            let bits = this.ins().ishl_imm_u(cursor, 2);
            let rest = this.ins().ishl(text, bits);
            this.ins().ushr_imm_u(rest, 56)
        });
        let beyond_ascii = self.ins().band_imm_u(byte, 0x80);
        self.divert(beyond_ascii, true, slow);
        let result = if fast == Fast::PastCharacter {
            self.ins().iadd_imm_s(cursor, 2)
        } else {
            let high = self.ins().ishl_imm_u(byte, 56);
            self.ins().iadd_imm_s(high, 1 << 5 | Word::TEXT_MARK as i64)
        };
        self.or_primitive(result, slow)
    }
}
