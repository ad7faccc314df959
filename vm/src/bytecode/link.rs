//! What the functions of a program share while they are lowered: literals, constants, and the
//! functions that the loader adds.

use foldhash::HashMap;

use super::lower::{Checked, present};
use super::{Function, FunctionId, Kind, Routine, Shape, TypeId, Types};
use crate::ir::{Constant, Register};
use crate::value::{Decimal, Integer, List, Text, Value, Word};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Literal {
    Integer,
    Decimal,
    Text,
}

impl Literal {
    fn value(self, text: &str) -> Option<Value> {
        match self {
            Literal::Integer => Integer::parse(text).map(Value::from),
            Literal::Decimal => Decimal::parse(text, false).map(Value::from),
            Literal::Text => Some(Text::new(text).into()),
        }
    }
}

#[derive(Default)]
pub struct Linker {
    /// The file's functions, then the added ones.
    pub functions: Vec<Function>,
    /// Those that need the heap, after the two empty lists. Each machine makes its own copies.
    pub literals: Vec<Value>,
    /// Each function used as a value, and its adapter.
    pub adapters: HashMap<FunctionId, FunctionId>,
    pub constants: HashMap<FunctionId, u32>,
    declared: u32,
    registers: Vec<Option<Register>>,
    literal_indices: HashMap<(Literal, String), u32>,
    routines: HashMap<(Routine, Vec<TypeId>, Option<TypeId>), FunctionId>,
}

impl Linker {
    pub fn new(functions: Vec<Function>, types: &Types) -> Linker {
        let (declared, registers) = (functions.len() as u32, vec![None; types.len() as usize]);
        let literals = [false, true].map(|is_raw| List::with_capacity(0, is_raw).into()).into();
        let mut linker = Linker { functions, literals, declared, registers, ..Linker::default() };
        for id in 0..declared as usize {
            let Function { kind, name, parameters, .. } = &linker.functions[id];
            if let (
                Kind::Primitive { .. },
                "std.prelude.List.with_at" | "std.prelude.Map.set",
                &[whole, key, item],
            ) = (kind, &**name, &parameters[..])
                && types.holds_collection(item)
            {
                linker.functions[id].vacater =
                    Some(linker.routine(Routine::Vacate, vec![whole, key], Some(whole)));
            }
        }
        linker
    }

    pub fn add(&mut self, function: Function) -> FunctionId {
        self.functions.push(function);
        self.functions.len() as FunctionId - 1
    }

    /// A function of the file.
    pub fn callee(&self, index: Option<u32>) -> Checked<FunctionId> {
        match present(index)? {
            index if index < self.declared => Ok(index),
            index => Err(format!("function {index} does not exist")),
        }
    }

    pub fn register(&mut self, types: &Types, ty: TypeId) -> Checked<Register> {
        let known = self.registers.get_mut(ty as usize);
        let known = known.ok_or_else(|| format!("type {ty} does not exist"))?;
        Ok(*known.get_or_insert_with(|| Register::of(types, ty)))
    }

    pub fn constant(&mut self, function: FunctionId) -> u32 {
        let next = self.constants.len() as u32;
        *self.constants.entry(function).or_insert(next)
    }

    pub fn adapter(&mut self, function: FunctionId) -> FunctionId {
        if let Some(&adapter) = self.adapters.get(&function) {
            return adapter;
        }
        let target = self.functions[function as usize].clone();
        let consumes = vec![true; target.parameters.len()];
        let adapter = self.add(Function {
            kind: Kind::Adapter,
            consumes,
            narration: None,
            vacater: None,
            ..target
        });
        self.adapters.insert(function, adapter);
        adapter
    }

    pub fn routine(
        &mut self,
        routine: Routine,
        parameters: Vec<TypeId>,
        result: Option<TypeId>,
    ) -> FunctionId {
        let key = (routine, parameters, result);
        if let Some(&known) = self.routines.get(&key) {
            return known;
        }
        let consumes = |position| match routine {
            Routine::Extend | Routine::Vacate => position == 0,
            Routine::BuildMap => true,
            _ => false,
        };
        let id = self.add(Function {
            name: String::new(),
            file: 0,
            line: 0,
            parameters: key.1.clone(),
            result,
            can_fail: false,
            is_pure: false,
            returns_fields: false,
            vacater: None,
            failures: Vec::new(),
            needs: Vec::new(),
            parameter_names: Vec::new(),
            narration: None,
            kind: Kind::Routine(routine),
            consumes: (0..key.1.len()).map(consumes).collect(),
        });
        self.routines.insert(key, id);
        id
    }

    pub fn literal(&mut self, shape: &Shape, text: &str) -> Checked<Constant> {
        let invalid = || "its text is not a value of the register's type".to_owned();
        let kind = match shape {
            Shape::Boolean => {
                return text
                    .parse()
                    .map(|it| Constant::Word(Word::boolean(it).0))
                    .or(Err(invalid()));
            }
            Shape::Float => {
                let number = crate::operations::parse_float(text);
                return number.map(|number| Constant::Word(number.to_bits())).ok_or_else(invalid);
            }
            Shape::Integer => Literal::Integer,
            Shape::Decimal => Literal::Decimal,
            Shape::Text => Literal::Text,
            _ => return Err(invalid()),
        };
        let value = kind.value(text).ok_or_else(invalid)?;
        if !value.view().word().is_pointer() {
            return Ok(Constant::Word(value.view().word().0));
        }
        let index = self.literal_indices.entry((kind, text.to_owned())).or_insert_with(|| {
            self.literals.push(value);
            self.literals.len() as u32 - 1
        });
        Ok(Constant::Literal(*index))
    }

    pub fn add_literal(&mut self, value: Value) -> u32 {
        self.literals.push(value);
        self.literals.len() as u32 - 1
    }

    pub fn list(&mut self, list: Value) -> u32 {
        let items = list.view().items();
        if items.is_empty() { items.is_raw().into() } else { self.add_literal(list) }
    }
}
