//! Cells, lists and counts, by the layouts in `value::layout`.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, Value};

use super::TRUSTED;
use super::translate::Translator;
use crate::ir::{Cell, Class, Instr, Operand};
use crate::runtime::helpers::Helper;
use crate::runtime::slots;
use crate::value::{Heap, List, Word, layout};

const _: () = assert!(layout::LIST_LENGTH == layout::MAP_LENGTH);

/// The offset of a part of an object from the object's word, which is its address plus 1.
pub const fn at(offset: i32) -> i32 {
    offset - 1
}

fn slot_offset(slot: u8) -> i32 {
    at(layout::SLOTS) + 8 * i32::from(slot)
}

impl Translator<'_, '_> {
    /// Goes to `other` unless the word is a pointer.
    pub fn unless_pointer(&mut self, word: Value, other: Block) {
        let address = self.ins().iadd_imm_s(word, -1);
        let low_bits = self.ins().band_imm_u(address, 3);
        self.divert(low_bits, true, other);
    }

    fn count(&mut self, object: Value) -> Value {
        self.ins().load(I32, TRUSTED, object, at(layout::COUNT))
    }

    fn add_to_count(&mut self, object: Value, count: Value, change: i64) {
        let changed = self.ins().iadd_imm_s(count, change);
        self.store(changed, object, at(layout::COUNT));
    }

    /// Goes to `shared` unless the object is held once. Gives its count.
    fn unless_unique(&mut self, object: Value, shared: Block) -> Value {
        let count = self.count(object);
        let is_unique = self.ins().icmp_imm_u(IntCC::Equal, count, 1);
        self.divert(is_unique, false, shared);
        count
    }

    pub fn retain(&mut self, operand: Operand) {
        if !self.may_point(operand) {
            return;
        }
        let word = self.word(operand);
        let is_pointer = self.class(operand) == Class::Pointer || operand.is_constant();
        let done = (!is_pointer).then(|| self.new_block(false));
        done.into_iter().for_each(|done| self.unless_pointer(word, done));
        let count = self.count(word);
        self.add_to_count(word, count, 1);
        done.into_iter().for_each(|done| self.jump_then(done, done));
    }

    pub fn release(&mut self, operand: Operand) {
        if self.may_point(operand) {
            let word = self.word(operand);
            self.release_word(word, self.class(operand) == Class::Pointer);
        }
    }

    pub fn release_word(&mut self, word: Value, is_pointer: bool) {
        let (last, done) = (self.new_block(true), self.new_block(false));
        if !is_pointer {
            self.unless_pointer(word, done);
        }
        let count = self.count(word);
        let is_last = self.ins().icmp_imm_u(IntCC::Equal, count, 1);
        self.divert(is_last, true, last);
        self.add_to_count(word, count, -1);
        self.jump_then(done, last);
        self.helper(Helper::Destroy, &[word]);
        self.jump_then(done, done);
    }

    pub fn take(&mut self, cell: Operand, slot: u8, field: Operand) {
        let (cell, shared, done) = (self.word(cell), self.new_block(false), self.new_block(false));
        self.unless_unique(cell, shared);
        let zero = self.number(0u8);
        self.store(zero, cell, slot_offset(slot));
        self.jump_then(done, shared);
        self.retain(field);
        self.jump_then(done, done);
    }

    pub fn unpack(&mut self, cell: Cell, taken: u64, args: &[Operand]) {
        let (word, shared, done) =
            (self.word(args[0]), self.new_block(false), self.new_block(false));
        let count = self.unless_unique(word, shared);
        if cell.others(taken).count() > 3 || usize::from(cell.size) >= Heap::MAX_WORDS {
            let zero = self.number(0u8);
            for slot in (0..cell.size).filter(|slot| taken >> slot & 1 == 1) {
                self.store(zero, word, slot_offset(slot));
            }
            self.helper(Helper::Destroy, &[word]);
        } else {
            for slot in cell.others(taken) {
                let field = self.load(word, slot_offset(slot));
                self.release_word(field, false);
            }
            let (heap, list) = (self.slot(slots::HEAP), free_list(usize::from(cell.size) + 1));
            let (next, address) = (self.load(heap, list), self.ins().iadd_imm_s(word, -1));
            self.store(next, address, 0);
            self.store(address, heap, list);
        }
        self.jump_then(done, shared);
        self.add_to_count(word, count, -1);
        args[1..].iter().for_each(|&field| self.retain(field));
        self.jump_then(done, done);
    }

    /// The address of a new object, of which only this header is written.
    fn allocate(&mut self, header: u64) -> Value {
        let words = usize::from(header.to_le_bytes()[layout::SIZE as usize]) + 1;
        let refill = |this: &mut Self| {
            let words = this.number(words as u64);
            this.helper(Helper::Refill, &[words])
        };
        let address = if words > Heap::MAX_WORDS {
            refill(self)
        } else {
            let (heap, empty) = (self.slot(slots::HEAP), self.new_block(true));
            let first = self.load(heap, free_list(words));
            self.divert(first, false, empty);
            let next = self.load(first, 0);
            self.store(next, heap, free_list(words));
            self.rejoin(first, empty, refill)
        };
        let header = self.number(header);
        self.store(header, address, 0);
        address
    }

    /// Writes the parts from that offset on, and gives the object's word.
    fn finish_object(&mut self, address: Value, offset: i32, parts: &[Operand]) -> Value {
        for (index, &part) in (0..).zip(parts) {
            let value = self.value(part);
            self.store(value, address, offset + 8 * index);
        }
        self.ins().iadd_imm_s(address, 1)
    }

    pub fn build(&mut self, cell: Cell, fields: &[Operand]) -> Value {
        let address = self.allocate(cell.header());
        self.finish_object(address, layout::SLOTS, fields)
    }

    pub fn build_list(&mut self, is_raw: bool, items: &[Operand]) -> Value {
        if let Some((header, room)) = List::inline_layout(items.len(), is_raw) {
            let address = self.allocate(header);
            let start = self.ins().iadd_imm_s(address, i64::from(layout::LIST_INLINE));
            let (length, room) = (self.number(items.len() as u64), self.number(room as u64));
            self.store(length, address, layout::LIST_LENGTH);
            self.store(start, address, layout::LIST_ITEMS);
            self.store(room, address, layout::LIST_ROOM);
            return self.finish_object(address, layout::LIST_INLINE, items);
        }
        let arguments =
            [self.on_stack(items), self.number(items.len() as u64), self.number(is_raw)];
        self.helper(Helper::BuildList, &arguments)
    }

    /// Loads the current instruction's result.
    fn load_result(&mut self, address: Value, offset: i32) -> Value {
        let is_float =
            self.instr().into.is_some_and(|into| self.class(into.into()) == Class::Float);
        self.ins().load(if is_float { F64 } else { I64 }, TRUSTED, address, offset)
    }

    pub fn field(&mut self, cell: Operand, slot: u8) -> Value {
        let cell = self.word(cell);
        self.load_result(cell, slot_offset(slot))
    }

    pub fn update(&mut self, cell: Cell, slot: u8, record: Operand, field: Operand) -> Value {
        let (word, shared) = (self.word(record), self.new_block(true));
        self.unless_unique(word, shared);
        let word = self.rejoin(word, shared, |this| this.helper(Helper::Unshare, &[word]));
        self.replace(word, slot_offset(slot), field, cell.may_point(slot));
        word
    }

    fn replace(&mut self, address: Value, offset: i32, new: Operand, is_counted: bool) {
        let old = is_counted.then(|| self.load(address, offset));
        let value = self.value(new);
        self.store(value, address, offset);
        old.into_iter().for_each(|old| self.release_word(old, false));
    }

    /// Of a list, a map or a set.
    pub fn length(&mut self, list: Operand) -> Value {
        let list = self.word(list);
        let length = self.load(list, at(layout::LIST_LENGTH));
        self.ins().iadd(length, length)
    }

    /// Whether an index is small and within a list.
    pub fn is_in_range(&mut self, list: Operand, index: Operand) -> Value {
        let (word, list) = (self.word(index), self.word(list));
        let length = self.load(list, at(layout::LIST_LENGTH));
        if self.may_point(index) {
            let index = self.ins().rotr_imm_u(word, 1);
            return self.ins().icmp(IntCC::UnsignedLessThan, index, length);
        }
        let limit = self.ins().iadd(length, length);
        self.ins().icmp(IntCC::UnsignedLessThan, word, limit)
    }

    fn item_address(&mut self, list: Operand, index: Operand) -> Value {
        let (list, index) = (self.word(list), self.word(index));
        let (items, offset) =
            (self.load(list, at(layout::LIST_ITEMS)), self.ins().ishl_imm_u(index, 2));
        self.ins().iadd(items, offset)
    }

    pub fn item(&mut self, list: Operand, index: Operand) -> Value {
        let address = self.item_address(list, index);
        self.load_result(address, 0)
    }

    pub fn append(&mut self, instr: &Instr) -> Value {
        let (list, slow) = (self.word(instr.args[0]), self.new_block(true));
        self.unless_unique(list, slow);
        let length = self.load(list, at(layout::LIST_LENGTH));
        let room = self.load(list, at(layout::LIST_ROOM));
        let has_room = self.ins().icmp(IntCC::UnsignedLessThan, length, room);
        self.divert(has_room, false, slow);
        let (items, offset) =
            (self.load(list, at(layout::LIST_ITEMS)), self.ins().ishl_imm_u(length, 3));
        let (end, item) = (self.ins().iadd(items, offset), self.value(instr.args[1]));
        self.store(item, end, 0);
        let longer = self.ins().iadd_imm_s(length, 1);
        self.store(longer, list, at(layout::LIST_LENGTH));
        self.or_primitive(list, slow)
    }

    pub fn shorten(&mut self, list: Operand, is_counted: bool) -> Value {
        let (list, slow) = (self.word(list), self.new_block(true));
        self.unless_unique(list, slow);
        let (room, length) =
            (self.load(list, at(layout::LIST_ROOM)), self.load(list, at(layout::LIST_LENGTH)));
        self.divert(room, false, slow);
        self.divert(length, false, slow);
        let shorter = self.ins().iadd_imm_s(length, -1);
        self.store(shorter, list, at(layout::LIST_LENGTH));
        if is_counted {
            let (items, offset) =
                (self.load(list, at(layout::LIST_ITEMS)), self.ins().ishl_imm_u(shorter, 3));
            let end = self.ins().iadd(items, offset);
            let last = self.load(end, 0);
            self.release_word(last, false);
        }
        self.or_primitive(list, slow)
    }

    pub fn replace_item(&mut self, instr: &Instr) -> Value {
        let &[list, index, item] = &instr.args[..] else { unreachable!("`with_at` has three") };
        self.set_item(list, index, |this, address| {
            this.replace(address, 0, item, this.class(item).is_counted())
        })
    }

    pub fn vacate(&mut self, instr: &Instr) -> Value {
        self.set_item(instr.args[0], instr.args[1], |this, address| {
            let (old, nothing) = (this.load(address, 0), this.constant(Word::NOTHING));
            this.store(nothing, address, 0);
            this.release_word(old, false);
        })
    }

    /// Lets `write` change the item at an address, if the list can be changed in place.
    fn set_item(
        &mut self,
        list: Operand,
        index: Operand,
        write: impl FnOnce(&mut Self, Value),
    ) -> Value {
        let (word, slow) = (self.word(list), self.new_block(true));
        self.unless_unique(word, slow);
        let room = self.load(word, at(layout::LIST_ROOM));
        self.divert(room, false, slow);
        let is_in_range = self.is_in_range(list, index);
        self.divert(is_in_range, false, slow);
        let address = self.item_address(list, index);
        write(self, address);
        self.or_primitive(word, slow)
    }

    /// Joins the fast path with one, from `slow`, that calls the instruction's primitive.
    pub fn or_primitive(&mut self, fast: Value, slow: Block) -> Value {
        self.rejoin(fast, slow, |this| {
            let callee = this.instr().op.callee().expect("a fast path has a primitive");
            let result = this.call_primitive(callee, &this.instr().args);
            this.stop_on(result);
            result
        })
    }
}

/// The offset in the heap of the free list for objects of that size.
fn free_list(words: usize) -> i32 {
    (std::mem::offset_of!(Heap, free) + 8 * words) as i32
}
