//! Lets the empty lists that go straight into a field all be one list, which the machine holds.

use crate::bytecode::Literal;
use crate::ir::{Body, Constant, Op};

pub fn share(body: &mut Body) {
    let mut is_only_stored = vec![true; body.registers.len()];
    for instr in body.instrs().filter(|instr| !matches!(instr.op, Op::Build(_) | Op::Update(..))) {
        instr.reads().for_each(|reg| is_only_stored[reg as usize] = false);
    }
    let mut blocks = std::mem::take(&mut body.blocks);
    for instr in blocks.iter_mut().flat_map(|block| &mut block.instrs) {
        if let (Op::BuildList { is_raw }, Some(into)) = (&instr.op, instr.into)
            && instr.args.is_empty()
            && is_only_stored[into as usize]
        {
            let literal = Constant::Literal(Literal::empty_list(*is_raw));
            instr.args.push(body.add_constant(literal, body.register(into.into())));
            instr.op = Op::Move;
        }
    }
    body.blocks = blocks;
}
