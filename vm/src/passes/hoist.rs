//! Reads a record's fields before the record is consumed, when those reads are all that would
//! keep it alive, and so shared, across the update: `Step(state: advance(state), at: state.at)`.

use std::mem::take;

use super::consumes;
use crate::bytecode::{Program, Shape};
use crate::ir::{Body, Cell, Class, Instr, LiveSet, Liveness, Op, Reg, Register, slot_mask};

/// Adds the early reads, which `simplify` then puts in place of the late ones. Returns whether
/// there were any.
pub fn hoist(body: &mut Body, program: &Program) -> bool {
    let liveness = Liveness::of(body);
    let mut live = LiveSet::new(body);
    let registers = body.registers.len();
    for index in 0..body.blocks.len() {
        liveness.at_end(&body.blocks[index], &mut live);
        let mut reversed = Vec::new();
        for instr in take(&mut body.blocks[index].instrs).into_iter().rev() {
            let mut reads = Vec::new();
            for (position, arg) in instr.args.iter().enumerate() {
                if let Some(reg) = arg.reg().filter(|&reg| live.mask(reg) != 0)
                    && consumes(program, &instr.op, position)
                {
                    reads.extend(early_reads(body, program, reg, live.mask(reg), instr.site));
                }
            }
            live.step_back(&instr);
            reversed.push(instr);
            reversed.extend(reads);
        }
        reversed.reverse();
        body.blocks[index].instrs = reversed;
    }
    body.registers.len() > registers
}

fn early_reads(body: &mut Body, program: &Program, reg: Reg, mask: u64, site: u32) -> Vec<Instr> {
    let Register { ty, class, .. } = body.registers[reg as usize];
    let is_read_in_part = mask & slot_mask(62) == 0;
    if !is_read_in_part || class != Class::Pointer || ty == Register::UNTYPED {
        return Vec::new();
    }
    let Shape::Record(layout) = program.types.shape(ty) else { return Vec::new() };
    let cell = Cell::of(&program.types, layout, 0);
    let fields = layout.fields.iter().filter(|it| it.slot < 62 && mask & slot_mask(it.slot) != 0);
    fields
        .map(|field| {
            let into = body.add_register(Register::of(&program.types, field.holds));
            Instr::new(Op::Field(cell, field.slot), Some(into), vec![reg.into()], site)
        })
        .collect()
}
