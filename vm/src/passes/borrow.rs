//! Decides which parameters a function consumes. Any choice is correct; a good one lets values be
//! updated in place and spares the counting of those that are only read.
//!
//! A parameter is consumed when it is stored or returned, or when something inside it is updated.

use crate::bytecode::{FunctionId, Kind, Program, Shape, TypeId, Types};
use crate::ir::{Body, Op, Operand, Register};

/// What is wanted of a register: a bit for each kind of part that is updated, and `KEPT`.
/// Types share bits, which at worst makes a parameter consumed that need not be.
type Want = u64;

const KEPT: Want = 1 << 63;
const EXTENDED_TEXT: Want = 1 << 62;

/// Sets `consumes` for every function of kind `Code`.
pub fn infer(program: &mut Program, bodies: &[Body]) {
    let mut wants: Vec<Vec<Want>> =
        bodies.iter().map(|body| vec![0; body.parameters as usize]).collect();
    let mut callers = vec![Vec::new(); bodies.len()];
    for (caller, body) in bodies.iter().enumerate() {
        for callee in body.instrs().filter_map(|instr| instr.op.callee()) {
            if callers[callee as usize].last() != Some(&caller) {
                callers[callee as usize].push(caller);
            }
        }
    }
    let reaches = reaches(&program.types);
    let is_code = |id: usize| matches!(program.functions[id as u32].kind, Kind::Code);
    let functions: Vec<_> = (0..bodies.len()).filter(|&id| is_code(id)).collect();
    let mut pending = functions.clone();
    let mut is_pending = vec![true; bodies.len()];
    while let Some(id) = pending.pop() {
        is_pending[id] = false;
        let inference = Inference { program, reaches: &reaches, wants: &wants, body: &bodies[id] };
        let found = inference.parameters(id as FunctionId);
        if found != wants[id] {
            wants[id] = found;
            let idle =
                callers[id].iter().filter(|&&it| !std::mem::replace(&mut is_pending[it], true));
            pending.extend(idle);
        }
    }
    for id in functions {
        let consumes = wants[id].iter().map(|&want| want != 0).collect();
        program.functions.get_mut(id as FunctionId).consumes = consumes;
    }
}

fn bit(types: &Types, ty: TypeId) -> Want {
    let core = types.core(ty);
    match types.shape(core) {
        Shape::Text => EXTENDED_TEXT,
        Shape::List(_) | Shape::Set(_) | Shape::Map(..) | Shape::Record(_) => 1 << (core % 62),
        _ => 0,
    }
}

/// For each type, the bits of all that can be taken out of a value through fields alone.
fn reaches(types: &Types) -> Vec<Want> {
    let mut reaches: Vec<_> = (0..types.len()).map(|ty| bit(types, ty)).collect();
    for _ in 0..8 {
        for ty in (0..types.len()).rev() {
            let fields = types.shape(types.core(ty)).layouts().iter().flat_map(|it| &it.fields);
            reaches[ty as usize] |=
                fields.fold(0, |all, field| all | reaches[field.holds as usize]);
        }
    }
    reaches
}

struct Inference<'a> {
    program: &'a Program,
    reaches: &'a [Want],
    wants: &'a [Vec<Want>],
    body: &'a Body,
}

impl Inference<'_> {
    fn parameters(&self, id: FunctionId) -> Vec<Want> {
        let mut wants = vec![0; self.body.registers.len()];
        // The second round carries what a loop's start wants to its end.
        for _ in 0..2 {
            for instr in self.body.blocks.iter().rev().flat_map(|it| it.instrs.iter().rev()) {
                let result = instr.into.map_or(0, |into| wants[into as usize]);
                for (position, &arg) in instr.args.iter().enumerate() {
                    if self.body.register(arg).class.is_counted() && !arg.is_constant() {
                        wants[arg.index()] |= self.wanted(&instr.op, position, arg, result);
                    }
                }
            }
        }
        let function = &self.program.functions[id];
        let returned = function.result.map_or(0, |ty| self.reaches[ty as usize]);
        let parameters = function.parameters.iter().zip(wants);
        // Nearly every value holds a text that starts some message. Only one that comes back is
        // being extended.
        parameters
            .map(|(&ty, want)| {
                let own = bit(&self.program.types, ty);
                if own & returned != 0 { want } else { want & !EXTENDED_TEXT }
            })
            .collect()
    }

    fn wanted(&self, op: &Op, position: usize, arg: Operand, result: Want) -> Want {
        let (own, reach) = match self.body.register(arg).ty {
            Register::UNTYPED => (0, 0),
            ty => (bit(&self.program.types, ty), self.reaches[ty as usize]),
        };
        let passed_on = result & reach;
        match op {
            Op::Move => result,
            Op::Field(..) => passed_on,
            Op::Update(..) if position == 0 => KEPT | own | passed_on,
            Op::Build(_) | Op::BuildList { .. } | Op::Update(..) | Op::Return | Op::Fail => {
                KEPT | passed_on
            }
            Op::CallValue => reach & !EXTENDED_TEXT,
            Op::Call(callee) | Op::Fast(_, callee) => {
                let function = &self.program.functions[*callee];
                match function.kind {
                    Kind::Code => self.wants[*callee as usize][position] | passed_on,
                    Kind::Scoped { .. } => KEPT | reach,
                    _ if !function.consumes[position] => 0,
                    _ if position == 0 => own,
                    _ => KEPT,
                }
            }
            _ => 0,
        }
    }
}
