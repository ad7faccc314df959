//! What `sink` and `vacate` ask before they put an instruction somewhere else.

use crate::bytecode::{Kind, Program, Routine};
use crate::ir::{Body, Instr, meet};

/// How many blocks an instruction moves past.
const MOST_BLOCKS: usize = 64;

/// A block, and the position of the instruction that follows there.
pub type Point = (usize, usize);

pub fn points(body: &Body) -> impl Iterator<Item = (Point, &Instr)> {
    let blocks = body.blocks.iter().enumerate();
    blocks.flat_map(|(index, block)| (0..).map(move |at| (index, at)).zip(&block.instrs))
}

/// The type and the name of the method of the prelude that it calls, if that is a primitive.
pub fn method<'a>(program: &'a Program, instr: &Instr) -> Option<(&'a str, &'a str)> {
    let callee = &program.functions[instr.op.callee()?];
    let is_primitive = matches!(callee.kind, Kind::Primitive { .. });
    callee.name.strip_prefix("std.prelude.").filter(|_| is_primitive)?.split_once('.')
}

/// Whether it changes a collection, in place when that is held once, and runs none of the program.
pub fn is_update(program: &Program, instr: &Instr) -> bool {
    let Some(callee) = instr.op.callee().map(|it| &program.functions[it]) else { return false };
    match method(program, instr) {
        Some(("List" | "Map" | "Set", name)) => callee.consumes[0] && name != "sorted",
        _ => matches!(callee.kind, Kind::Routine(Routine::Vacate)),
    }
}

/// The ways through a body whose blocks are sorted.
pub struct Ways {
    predecessors: Vec<Vec<usize>>,
    pub dominators: Vec<usize>,
}

impl Ways {
    pub fn of(body: &Body) -> Option<Ways> {
        let ways = || Ways { predecessors: body.predecessors(), dominators: body.dominators() };
        body.has_only_natural_loops().then(ways)
    }

    /// The last block that lies on every way to all of these.
    pub fn above(&self, blocks: impl Iterator<Item = usize>) -> Option<usize> {
        blocks.reduce(|left, right| meet(&self.dominators, left, right))
    }

    /// The blocks that may run between one and a later one that it dominates, unless that one is
    /// in a further loop.
    pub fn blocks_between(&self, from: usize, to: usize) -> Option<Vec<usize>> {
        let mut seen = Vec::new();
        let mut pending = if from == to { Vec::new() } else { self.predecessors[to].clone() };
        while let Some(block) = pending.pop() {
            if block == to || seen.len() > MOST_BLOCKS {
                return None;
            } else if block != from && !seen.contains(&block) {
                seen.push(block);
                pending.extend(&self.predecessors[block]);
            }
        }
        Some(seen)
    }

    /// The instructions that may run from one point to the other, on the same terms.
    pub fn between<'a>(&self, body: &'a Body, from: Point, to: Point) -> Option<Vec<&'a Instr>> {
        let instrs = |block: usize| &body.blocks[block].instrs;
        if from.0 == to.0 {
            return Some(instrs(to.0).get(from.1..to.1)?.iter().collect());
        }
        let whole = self.blocks_between(from.0, to.0)?.into_iter().flat_map(instrs);
        Some(instrs(from.0)[from.1..].iter().chain(whole).chain(&instrs(to.0)[..to.1]).collect())
    }
}
