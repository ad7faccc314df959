//! What each operation of the bytecode means. The interpreter calls these functions, and so does
//! machine code when its inline fast path does not apply.
//!
//! A function over bare words is unsafe, and asks the same of its caller: each word is alive and of
//! the type that the verifier found for it. Operands are borrowed and results owned, unless it says
//! otherwise.

pub mod arithmetic;
mod known;
mod order;
mod rendering;
mod sorting;

use std::cmp::Ordering;

pub use known::Known;
pub use order::compare_values;
pub use rendering::{is_scalar, join, join_scalars, show, to_text, write_text};
pub use sorting::{extreme, sorted_by};

use crate::bytecode::{TypeId, Types};
use crate::machine::{Abort, Machine, Outcome};
use crate::value::{Crash, Handle, Map, Ref, Text, Value, Word};

impl Machine {
    /// The types, which may be read while the machine is in use.
    #[inline]
    pub(crate) fn types<'a>(self: &&'a mut Machine) -> &'a Types {
        // SAFETY: a machine keeps the same program all its life.
        unsafe { &*std::ptr::from_ref(&self.program.types) }
    }

    /// Makes a value's crash the machine's.
    #[inline]
    pub fn checked<T>(&mut self, result: Result<T, Crash>) -> Result<T, Abort> {
        result.map_err(|Crash(message)| self.crash(message))
    }

    /// Calls a function that the type table names, whose result is counted.
    pub(crate) fn call_back<const N: usize>(
        &mut self,
        function: u32,
        arguments: [Ref<'_>; N],
    ) -> Outcome<Value> {
        let result = self.call(function, &arguments.map(Ref::word))?;
        // SAFETY: the verifier has checked the function's signature, and its result is owned.
        Ok(unsafe { Value::new(result, false) })
    }
}

/// Whether two values are equal by structure.
///
/// # Safety
/// See the module.
#[inline]
pub unsafe fn equal(left: Word, right: Word, is_raw: bool) -> bool {
    unsafe { Ref::new(left, is_raw).equals(Ref::new(right, is_raw)) }
}

/// Orders two values by their type's order, declared or derived.
///
/// # Safety
/// See the module.
#[inline]
pub unsafe fn compare(
    machine: &mut Machine,
    id: TypeId,
    left: Word,
    right: Word,
) -> Outcome<Ordering> {
    let is_raw = machine.program.types[id].is_raw;
    unsafe { compare_values(machine, id, Ref::new(left, is_raw), Ref::new(right, is_raw)) }
}

/// Orders two Texts.
///
/// # Safety
/// See the module.
#[inline]
pub unsafe fn compare_texts(left: Word, right: Word) -> Ordering {
    unsafe { order::texts(Ref::new(left, false), Ref::new(right, false)) }
}

/// Reads a finite Float.
#[inline]
pub fn parse_float(text: &str) -> Option<f64> {
    text.parse().ok().filter(|float: &f64| float.is_finite())
}

/// A map of the parts, which alternate keys and values and are consumed.
///
/// # Safety
/// See the module.
pub unsafe fn build_map(parts: &[Word], has_raw_keys: bool, has_raw_values: bool) -> Word {
    let mut map = Map::new(has_raw_keys, has_raw_values);
    map.reserve(parts.len() / 2);
    for &[key, value] in parts.as_chunks().0 {
        unsafe { map.set(Value::new(key, has_raw_keys).view(), Value::new(value, has_raw_values)) };
    }
    map.into_word()
}

/// Any Integer is a safe cursor: one that no step produced points past the end, or at some item.
#[inline]
fn position(cursor: Word) -> usize {
    if cursor.is_small() { cursor.as_small() as usize } else { usize::MAX }
}

/// The key and the value of a map at the cursor, which stay *borrowed*, and the next cursor. Of a
/// set, both are the item.
///
/// # Safety
/// See the module.
#[inline]
pub unsafe fn next_map(map: Word, cursor: Word) -> Option<(Word, Word, Word)> {
    let mut position = position(cursor);
    let (key, value) = unsafe { Ref::new(map, false) }.entries().next(&mut position)?;
    Some((key.word(), value.word(), Word::small(position as i64)))
}

/// The character at the cursor, which is never an object, and the next cursor. A cursor counts bytes.
///
/// # Safety
/// See the module.
#[inline]
pub unsafe fn next_text(text: Word, cursor: Word) -> Option<(Word, Word)> {
    let character =
        unsafe { Ref::new(text, false) }.text().get(position(cursor)..)?.chars().next()?;
    let next = cursor.as_small() + character.len_utf8() as i64;
    Some((Text::from(character).into_word(), Word::small(next)))
}
