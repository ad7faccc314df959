//! Lets a list of literals be the one that the machine holds, unless it is about to be updated.

use super::consumes;
use crate::bytecode::Program;
use crate::ir::{Body, Constant, Op};

pub fn share(body: &mut Body, program: &Program) {
    let is_fixed = |op: &Op| matches!(op, Op::BuildList { literal: Some(_), .. });
    if !body.instrs().any(|instr| is_fixed(&instr.op)) {
        return;
    }
    // A list that is returned is not known to be updated, but an empty one is likely to be.
    let mut is_updated = vec![false; body.registers.len()];
    let mut is_returned = is_updated.clone();
    // The second round carries what a loop's start does to its end.
    for instr in
        [(); 2].iter().flat_map(|()| body.blocks.iter().rev()).flat_map(|it| it.instrs.iter().rev())
    {
        for (position, reg) in
            (0..).zip(&instr.args).filter_map(|(at, arg)| Some((at, arg.reg()? as usize)))
        {
            match (&instr.op, instr.into) {
                (Op::Move, Some(into)) => {
                    is_updated[reg] |= is_updated[into as usize];
                    is_returned[reg] |= is_returned[into as usize];
                }
                (Op::Return | Op::WriteResult(_), _) => is_returned[reg] = true,
                (Op::Build(_) | Op::BuildList { .. } | Op::Update(..), _) => {}
                (op, _) => is_updated[reg] |= consumes(program, op, position),
            }
        }
    }
    let mut blocks = std::mem::take(&mut body.blocks);
    for instr in blocks.iter_mut().flat_map(|block| &mut block.instrs) {
        if let (&Op::BuildList { literal: Some(index), .. }, Some(into)) = (&instr.op, instr.into)
            && !is_updated[into as usize]
            && !(is_returned[into as usize] && instr.args.is_empty())
        {
            instr.args =
                vec![body.add_constant(Constant::Literal(index), body.register(into.into()))];
            instr.op = Op::Move;
        }
    }
    body.blocks = blocks;
}
