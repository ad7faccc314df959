//! The functions of foreign modules: C functions in shared libraries.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::transmute;

use libloading::Library;

use super::{Answer, invoke};
use crate::bytecode::{FunctionId, Kind, Shape, TypeId, Types};
use crate::effects::capability::{Kinds, Touch};
use crate::effects::{Gate, flush};
use crate::machine::Machine;
use crate::value::{Crash, Integer, Value, Word};

const WORD_LIMIT: usize = 6;

/// x86-64 System V and AArch64 pass integers and doubles in two separate runs of registers, and
/// both have six of each. So one type can call any function that has at most six words.
type Callee<R> =
    unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, f64, f64, f64, f64, f64, f64) -> R;

/// The functions that a run has bound, each with the library that holds it.
#[derive(Default)]
pub struct Symbols(HashMap<FunctionId, (*const c_void, Library), foldhash::fast::RandomState>);

/// # Safety
/// As for any [`super::Entry`]; the function is a foreign one, and all its arguments are borrowed.
pub unsafe extern "C" fn call_foreign(
    machine: *mut Machine,
    function: u32,
    arguments: *const Word,
) -> Word {
    let body = |mut gate: Gate| gate.pass(&[Touch::of(Kinds::FOREIGN)], call);
    // SAFETY: the body takes its arguments by their types.
    unsafe { invoke(body, machine, function, arguments) }
}

fn call(gate: &mut Gate) -> Answer<Value> {
    let address = bound(gate).map_err(|problem| gate.crash(problem))?;
    let arguments = Arguments::of(gate)?;
    flush(gate.machine)?;
    let (types, result) = (gate.types(), gate.instance().result);
    let Some(result) = result else {
        // SAFETY: the declaration is the program's word for the C function's type.
        unsafe { arguments.call::<()>(address) };
        return Ok(Value::bare(0));
    };
    let is_maybe = matches!(types.shape(result), Shape::Maybe(_));
    // SAFETY: as above; and a text result is null or ends in NUL.
    unsafe {
        Ok(match types.shape(types.core(result)) {
            Shape::Integer => narrowed(types, result, arguments.call(address)).into(),
            Shape::Boolean => (arguments.call::<u8>(address) != 0).into(),
            Shape::Float => Some(arguments.call::<f64>(address))
                .filter(|it| it.is_finite())
                .ok_or(Crash::FLOAT_NOT_FINITE)?
                .into(),
            Shape::Text => match arguments.call::<*const c_char>(address) {
                text if !text.is_null() => (*CStr::from_ptr(text).to_string_lossy()).into(),
                _ if is_maybe => Value::NOTHING,
                _ => {
                    return Err(Crash(
                        "a C function gave a null pointer for a Text; declare `maybe Text`",
                    )
                    .into());
                }
            },
            _ => return Err(Crash("a C function cannot return this type").into()),
        })
    }
}

fn bound(gate: &mut Gate) -> Result<*const c_void, String> {
    let (function, id) = (gate.instance(), gate.function);
    let Kind::Foreign { libraries, symbol } = &function.kind else {
        unreachable!("the function is foreign")
    };
    let vacant = match gate.machine.effects.foreign.0.entry(id) {
        Entry::Occupied(known) => return Ok(known.get().0),
        Entry::Vacant(vacant) => vacant,
    };
    let mut problems = Vec::new();
    // SAFETY: a library's initialisers are foreign code, which the grant has allowed.
    let mut loaded = libraries.iter().map(|name| unsafe { Library::new(name) });
    let library =
        loaded.find_map(|library| library.map_err(|error| problems.push(error.to_string())).ok());
    let name = &function.name;
    let library =
        library.ok_or_else(|| format!("no library of `{name}` loads: {}", problems.join("; ")))?;
    // SAFETY: only the address is read.
    let address = unsafe { library.get::<*const c_void>(symbol.as_bytes()) }
        .map(|address| *address)
        .map_err(|error| format!("the symbol `{symbol}` of `{name}` is missing: {error}"))?;
    Ok(vacant.insert((address, library)).0)
}

#[derive(Default)]
struct Arguments {
    words: [u64; WORD_LIMIT],
    floats: [f64; WORD_LIMIT],
    /// What the pointers among the words point at.
    copies: Vec<Vec<u8>>,
}

impl Arguments {
    fn of(gate: &Gate) -> Result<Arguments, Crash> {
        const TOO_MANY: Crash = Crash("a C function takes at most six words");
        let mut arguments = Arguments::default();
        let (mut words, mut floats) = (arguments.words.iter_mut(), arguments.floats.iter_mut());
        let mut push = |word| words.next().map(|slot| *slot = word).ok_or(TOO_MANY);
        let mut kept = |copy: Vec<u8>| arguments.copies.push_mut(copy).as_mut_ptr() as u64;
        for (index, &holds) in gate.instance().parameters.iter().enumerate() {
            let argument = gate.argument(index);
            match gate.types().shape(holds) {
                Shape::Float => *floats.next().ok_or(TOO_MANY)? = argument.float(),
                Shape::Boolean => push(argument.boolean().into())?,
                Shape::Integer => {
                    let number = argument.integer();
                    let unsigned =
                        || u64::try_from(&*number.big()).map_err(|_| Crash::INTEGER_TOO_LARGE);
                    push(number.to_i64().map(|signed| signed as u64).or_else(|_| unsigned())?)?;
                }
                Shape::Text => {
                    let text = CString::new(&**argument.text());
                    let text = text
                        .map_err(|_| Crash("a Text with a NUL character cannot be passed to C"))?;
                    push(kept(text.into_bytes_with_nul()))?;
                }
                // A copy, since C may write through the pointer and values never change.
                Shape::Bytes => {
                    push(kept(argument.bytes().to_vec()))?;
                    push(argument.bytes().len() as u64)?;
                }
                _ => return Err(Crash("a C function cannot take this type")),
            }
        }
        Ok(arguments)
    }

    unsafe fn call<R>(&self, address: *const c_void) -> R {
        let ([a, b, c, d, e, f], [u, v, w, x, y, z]) = (self.words, self.floats);
        // SAFETY: the caller vouches for the address and the result's type.
        unsafe {
            let result =
                transmute::<*const c_void, Callee<R>>(address)(a, b, c, d, e, f, u, v, w, x, y, z);
            // What C printed keeps its place among the program's own output.
            libc::fflush(std::ptr::null_mut());
            result
        }
    }
}

/// The result by the width of its type; the rest of its register is undefined.
fn narrowed(types: &Types, mut holds: TypeId, word: u64) -> Integer {
    while let (Shape::Subtype(base), false) =
        (&types[holds].shape, types[holds].name.starts_with("std.foreign."))
    {
        holds = *base;
    }
    Integer::from(match types[holds].bare_name() {
        "Int8" => i128::from(word as i8),
        "Int16" => i128::from(word as i16),
        "Int32" => i128::from(word as i32),
        "UInt8" => i128::from(word as u8),
        "UInt16" => i128::from(word as u16),
        "UInt32" => i128::from(word as u32),
        "UInt64" | "Size" => i128::from(word),
        _ => i128::from(word as i64),
    })
}
