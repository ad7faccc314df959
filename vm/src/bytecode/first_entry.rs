//! Makes `table.keys().first()` take constant time, and the same of `values`, `entries` and
//! `to_list`: when only the first item of such a list is read, it is made from the first entry alone.

use super::link::Linker;
use super::{Kind, Routine, TypeId, Types};
use crate::ir::{Block, Body, Instr, Op, Operand, Register, Test};
use crate::value::Word;

pub fn list_first_entries(body: &mut Body, linker: &mut Linker, types: &Types) {
    let found = body.blocks.iter().enumerate();
    let found: Vec<_> =
        found.filter_map(|(index, block)| Some((index, listing(body, linker, block)?))).collect();
    if found.is_empty() {
        return;
    }
    let mut is_read_further = vec![false; body.registers.len()];
    for instr in body.blocks.iter().flat_map(|block| &block.instrs) {
        if !reads_first(body, instr) {
            let read = instr.args.iter().filter_map(|arg| arg.reg());
            read.for_each(|reg| is_read_further[reg as usize] = true);
        }
    }
    for (index, (position, table)) in found {
        let list = body.blocks[index].end().args[0];
        if list.reg().is_none_or(|reg| is_read_further[reg as usize]) {
            continue;
        }
        let head = body.add_register(Register::of(types, table));
        let callee = linker.routine(Routine::FirstEntry, vec![table], Some(table));
        let instrs = &mut body.blocks[index].instrs;
        let whole = std::mem::replace(&mut instrs[position].args[0], head.into());
        let site = instrs[position].site;
        instrs.insert(position, Instr::new(Op::Call(callee), Some(head), vec![whole], site));
    }
}

fn reads_first(body: &Body, instr: &Instr) -> bool {
    matches!(instr.op, Op::Branch(Test::InRange) | Op::Item)
        && body.word(instr.args[1]) == Some(Word::small(0))
}

/// If the block lists a table and then asks for the first item: where, and the table's type.
fn listing(body: &Body, linker: &Linker, block: &Block) -> Option<(usize, TypeId)> {
    let [.., call, copy, end] = &block.instrs[..] else { return None };
    let feeds = |from: &Instr, to: &Instr| from.into.map(Operand::from) == Some(to.args[0]);
    if !(reads_first(body, end) && copy.op == Op::Move && feeds(call, copy) && feeds(copy, end)) {
        return None;
    }
    let callee = &linker.functions[call.op.callee()? as usize];
    let is_listing = matches!(callee.kind, Kind::Primitive { .. })
        && matches!(
            callee.name.strip_prefix("std.prelude.")?,
            "Map.keys" | "Map.values" | "Map.entries" | "Map.to_list" | "Set.to_list"
        );
    is_listing.then(|| (block.instrs.len() - 3, callee.parameters[0]))
}
