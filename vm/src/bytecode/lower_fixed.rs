//! Follows the values that are made of literals alone, so that a list or a map of them is built once.

use super::lower::Lowering;
use crate::ir::{Cell, Constant, Operand};
use crate::operations;
use crate::value::{List, Value, Word};

impl Lowering<'_> {
    /// Notes the value that one of the file's registers gets, if it gets no other.
    pub fn fix(&mut self, into: Option<u32>, value: impl FnOnce(&Self) -> Option<Value>) {
        if let Some(into) = into.filter(|&into| self.is_written_once(into))
            && let Some(value) = value(self)
        {
            self.fixed.insert(into, value);
        }
    }

    pub fn value_of_constant(&self, operand: Operand) -> Option<Value> {
        let is_raw = self.types[self.body.register(operand).ty].is_raw;
        Some(match self.body.constant(operand)? {
            // SAFETY: such a word needs no heap.
            Constant::Word(bits) => unsafe { Value::new(Word(bits), is_raw) },
            Constant::Literal(index) => self.linker.literals[index as usize].clone(),
        })
    }

    /// The word that a register is known to hold.
    pub fn fixed_word(&self, operand: Operand) -> Option<Word> {
        Some(self.fixed.get(&operand.reg()?)?.view().word())
    }

    /// A count of each part's value, when all are known.
    fn fixed_words(&self, parts: &[Operand]) -> Option<Vec<Word>> {
        parts.iter().all(|&part| self.fixed_word(part).is_some()).then(|| {
            parts
                .iter()
                .map(|part| self.fixed[&(part.index() as u32)].clone().into_word())
                .collect()
        })
    }

    // SAFETY, for these three: the verifier has checked that the parts fit, and they are owned.

    pub fn fixed_cell(&self, cell: Cell, slots: &[Operand]) -> Option<Value> {
        let words = self.fixed_words(slots)?;
        let built = Word::new_cell(cell.tag, cell.size, cell.counted);
        unsafe {
            built.slots().copy_from_nonoverlapping(words.as_ptr(), words.len());
            Some(Value::new(built, false))
        }
    }

    pub fn fixed_list(&self, items: &[Operand], is_raw: bool) -> Option<Value> {
        Some(unsafe { List::from_words(self.fixed_words(items)?.into_iter(), is_raw) }.into())
    }

    pub fn fixed_map(&self, parts: &[Operand], raw_keys: bool, raw_values: bool) -> Option<Value> {
        let words = self.fixed_words(parts)?;
        Some(unsafe { Value::new(operations::build_map(&words, raw_keys, raw_values), false) })
    }
}
