//! The entries of everything that is neither code nor a primitive of the library.

use std::slice;

use super::{parallel, slots};
use crate::bytecode::{Function, FunctionId, Kind, Routine, Shape, Types};
use crate::effects;
use crate::machine::{Machine, open_failure, outcome_word};
use crate::operations::{
    self,
    arithmetic::{self, Operator},
};
use crate::passes::purity::CONCURRENTLY;
use crate::primitives::{self, Entry};
use crate::value::{Handle, List, Map, Ref, Value, Word};

/// How a function is entered, as far as that can be told without decoding it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Start(pub [u8; 2]);

impl Start {
    pub const CODE: Start = Start([0xFF; 2]);
    const ROUTINE: Start = Start([0xFE, 0xFF]);

    pub fn of(function: &Function) -> Start {
        match function.kind {
            Kind::Primitive { number } if function.name != CONCURRENTLY => {
                Start(number.to_le_bytes())
            }
            _ if function.kind.is_code() => Start::CODE,
            _ => Start::ROUTINE,
        }
    }

    fn primitive(self) -> Option<u16> {
        (self != Start::CODE && self != Start::ROUTINE).then(|| u16::from_le_bytes(self.0))
    }
}

/// The entry of each such function until its first call, which this replaces by the real one.
pub unsafe extern "C" fn bind(
    machine: *mut Machine,
    function: u32,
    arguments: *const Word,
) -> Word {
    // SAFETY: this is an `Entry`, and so is what it finds.
    unsafe {
        let Machine { program, engine, .. } = &*machine;
        let entry = match engine.unit.starts[function as usize].primitive() {
            Some(number) => primitives::numbered(number).entry,
            None => entry(&program.functions[function], &program.types),
        };
        (*machine).slots.set(slots::ENTRIES + function as usize, entry as usize as u64);
        entry(machine, function, arguments)
    }
}

/// An `Entry` for a function of the machine, the function's entry in the program, and its arguments.
macro_rules! entry {
    (|$machine:ident, $function:pat_param, $arguments:ident| $body:expr) => {{
        unsafe extern "C" fn entry(
            machine: *mut Machine,
            id: FunctionId,
            words: *const Word,
        ) -> Word {
            // SAFETY: the caller passes its machine, and the arguments that the verifier has seen.
            // The machine holds the program throughout.
            unsafe {
                let $machine = &mut *machine;
                let function = &*std::ptr::from_ref(&$machine.program.functions[id]);
                let $arguments = slice::from_raw_parts(words, function.parameters.len());
                let $function = function;
                outcome_word($body)
            }
        }
        entry
    }};
}

/// An `Entry` for an operator, which looks nothing up.
macro_rules! operator {
    ($types:ident, $function:ident, $operator:expr) => {{
        unsafe extern "C" fn entry<const SHAPE: char>(
            machine: *mut Machine,
            _: u32,
            words: *const Word,
        ) -> Word {
            // SAFETY: the caller passes its machine, and lends two numbers of that shape.
            unsafe {
                let (left, right) = (*words, *words.add(1));
                let result = match SHAPE {
                    'I' => arithmetic::integer($operator, left.retain(), right),
                    'D' => arithmetic::decimal($operator, left.retain(), right),
                    _ => arithmetic::float($operator, left.as_float(), right.as_float())
                        .map(Word::float),
                };
                outcome_word((*machine).checked(result))
            }
        }
        match $types.shape($function.parameters[0]) {
            Shape::Integer => entry::<'I'>,
            Shape::Decimal => entry::<'D'>,
            _ => entry::<'F'>,
        }
    }};
}

fn entry(function: &Function, types: &Types) -> Entry {
    match function.kind {
        Kind::Primitive { .. } => concurrently,
        Kind::Foreign { .. } => effects::call_foreign,
        Kind::Python { .. } => effects::call_python,
        Kind::Scoped { .. } => entry!(|machine, function, arguments| {
            let Kind::Scoped { inner } = function.kind else { unreachable!() };
            effects::call_scoped(machine, &function.needs, inner, arguments)
        }),
        Kind::Routine(routine) => routine_entry(routine, function, types),
        Kind::Code | Kind::Adapter | Kind::Narrowed => unreachable!("an engine runs code"),
    }
}

/// Pure tasks never wait, so they need no coroutines, and may use other cores.
unsafe extern "C" fn concurrently(machine: *mut Machine, id: u32, words: *const Word) -> Word {
    // SAFETY: this is the entry of the primitive of that name, whose signature `bind` has checked.
    unsafe {
        let arguments @ &[task, shared, items, deadline] = &*words.cast::<[Word; 4]>();
        let (machine, task) = (&mut *machine, task.as_small() as FunctionId);
        if !parallel::accepts(machine, task, deadline) {
            let Kind::Primitive { number } = machine.program.functions[id].kind else {
                unreachable!()
            };
            return (primitives::numbered(number).entry)(machine, id, words);
        }
        let is_raw = machine.program.types[machine.program.functions[id].parameters[1]].is_raw;
        let outcome =
            parallel::run(machine, task, Ref::new(shared, is_raw), Ref::new(items, false).items());
        machine.release_consumed(id, arguments);
        outcome_word(outcome)
    }
}

fn routine_entry(routine: Routine, function: &Function, types: &Types) -> Entry {
    let are_scalars = || function.parameters.iter().all(|&id| operations::is_scalar(types, id));
    match routine {
        Routine::Arithmetic(Operator::Add) => operator!(types, function, Operator::Add),
        Routine::Arithmetic(Operator::Subtract) => operator!(types, function, Operator::Subtract),
        Routine::Arithmetic(Operator::Multiply) => operator!(types, function, Operator::Multiply),
        Routine::Arithmetic(Operator::Divide) => operator!(types, function, Operator::Divide),
        Routine::Arithmetic(Operator::Remainder) => operator!(types, function, Operator::Remainder),
        Routine::Arithmetic(Operator::Power) => operator!(types, function, Operator::Power),
        Routine::Compare => entry!(|machine, function, arguments| {
            let ordering =
                operations::compare(machine, function.parameters[0], arguments[0], arguments[1]);
            ordering.map(|ordering| Word::small(ordering as i64 + 1))
        }),
        Routine::Extreme { .. } => entry!(|_machine, function, arguments| {
            let Kind::Routine(Routine::Extreme { is_larger }) = function.kind else {
                unreachable!()
            };
            let [left, right] = [0, 1].map(|at| Ref::new(arguments[at], false));
            let is_left = (*left.integer() >= *right.integer()) == is_larger;
            Ok(if is_left { left } else { right }.owned().into_word())
        }),
        Routine::Join if are_scalars() => {
            entry!(|machine, _, parts| {
                let joined = operations::join_scalars(parts, false);
                machine.checked(joined)
            })
        }
        Routine::Extend if are_scalars() => {
            entry!(|machine, _, parts| {
                let joined = operations::join_scalars(parts, true);
                machine.checked(joined)
            })
        }
        Routine::Join => entry!(|machine, function, parts| operations::join(
            machine,
            &function.parameters,
            parts,
            false
        )),
        Routine::Extend => entry!(|machine, function, parts| operations::join(
            machine,
            &function.parameters,
            parts,
            true
        )),
        Routine::BuildMap => entry!(|machine, function, parts| {
            let types = &machine.program.types;
            let Some(&Shape::Map(key, value)) = function.result.map(|ty| types.shape(ty)) else {
                unreachable!()
            };
            Ok(operations::build_map(parts, types[key].is_raw, types[value].is_raw))
        }),
        Routine::Advance | Routine::Key | Routine::Value => {
            match (types.shape(function.parameters[0]), routine) {
                (Shape::Text, Routine::Advance) => walk_text::<true>,
                (Shape::Text, _) => walk_text::<false>,
                (_, Routine::Advance) => advance_table,
                (_, Routine::Key) => table_entry::<true>,
                _ => table_entry::<false>,
            }
        }
        Routine::Vacate => entry!(|machine, function, arguments| {
            let types = &machine.program.types;
            let is_list = matches!(types.shape(function.parameters[0]), Shape::List(_));
            let place = Ref::new(arguments[1], types[function.parameters[1]].is_raw);
            Ok(vacated(arguments[0], is_list, place))
        }),
        Routine::FirstEntry => entry!(|_machine, _, arguments| {
            Ok(Ref::new(arguments[0], false).entries().first_alone().into_word())
        }),
        Routine::IsMember(_) => entry!(|machine, function, arguments| {
            let Kind::Routine(Routine::IsMember(wanted)) = function.kind else { unreachable!() };
            let (raised, _) = open_failure(Ref::new(arguments[0], false));
            Ok(Word::boolean(machine.program.types.is_member(raised, wanted)))
        }),
    }
}

/// The items are counted, and the caller owns a count of the collection.
unsafe fn vacated(collection: Word, is_list: bool, place: Ref<'_>) -> Word {
    // SAFETY: the handles take over the caller's count, and hand it back.
    unsafe {
        if !collection.is_unique() {
            return collection;
        }
        if !is_list {
            let mut map = Map::from_word(collection);
            map.set(place, Value::NOTHING);
            return map.into_word();
        }
        let (mut list, index) = (List::from_word(collection), place.integer().saturated() as usize);
        if index < list.len() {
            list.set(index, Value::NOTHING);
        }
        list.into_word()
    }
}

unsafe extern "C" fn walk_text<const ADVANCES: bool>(
    _: *mut Machine,
    _: u32,
    words: *const Word,
) -> Word {
    // SAFETY: the arguments are a Text and an Integer.
    let next = unsafe { operations::next_text(*words, *words.add(1)) };
    next.map_or(Word::NOTHING, |(character, cursor)| if ADVANCES { cursor } else { character })
}

unsafe extern "C" fn advance_table(_: *mut Machine, _: u32, words: *const Word) -> Word {
    // SAFETY: the arguments are a map or a set, and an Integer.
    unsafe { operations::next_map(*words, *words.add(1)) }.map_or(Word::NOTHING, |next| next.2)
}

unsafe extern "C" fn table_entry<const IS_KEY: bool>(
    _: *mut Machine,
    _: u32,
    words: *const Word,
) -> Word {
    // SAFETY: the arguments are a map or a set, which keeps its entries alive, and an Integer.
    unsafe {
        let entries = Ref::new(*words, false).entries();
        let (key, value, _) =
            operations::next_map(*words, *words.add(1)).expect("`Advance` found it");
        let part = if IS_KEY {
            Ref::new(key, entries.has_raw_keys())
        } else {
            Ref::new(value, entries.has_raw_values())
        };
        part.owned().into_word()
    }
}
