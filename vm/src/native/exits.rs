//! The cold code that hands a call to the interpreter.

use cranelift_codegen::ir::{Block, InstBuilder, Value};
use foldhash::HashMap;

use super::translate::Translator;
use crate::interpreter::{Exit, LEFT};
use crate::ir::Reg;
use crate::runtime::helpers::Helper;
use crate::runtime::slots;

/// Each exit's block, its note, and the registers that it saves.
#[derive(Default)]
pub struct Exits(Vec<(Block, u64, Vec<Save>)>);

type Save = (Reg, Value);

impl Translator<'_, '_> {
    /// A block that leaves at the current instruction, with the registers as they are now.
    pub fn exit(&mut self, exit: Exit) -> Block {
        let (mut exit, depth) = (exit, self.live.len());
        let mut registers: Vec<_> = match exit {
            Exit::Before | Exit::Interrupted => self.live[depth - 1].clone(),
            Exit::After => self.live[depth - 2].iter().copied().chain(self.instr().into).collect(),
            _ => {
                exit = if self.job.is_wide { Exit::Stopped } else { Exit::StoppedNarrow };
                let held = self.body.held_from(self.instr().held);
                held.filter(|&reg| !self.is_narrow(reg.into())).collect()
            }
        };
        registers.sort_unstable();
        registers.dedup();
        let saved = registers.into_iter().map(|reg| (reg, self.value(reg.into()))).collect();
        let block = self.new_block(true);
        self.exits.0.push((block, exit.note(self.position), saved));
        block
    }

    pub fn leave(&mut self, exit: Exit) {
        let block = self.exit(exit);
        self.ins().jump(block, &[]);
    }

    pub fn leave_if(&mut self, condition: Value, exit: Exit) {
        let block = self.exit(exit);
        self.divert(condition, true, block);
    }

    /// Fills in the exits. Those that save the same oldest registers share the code for that.
    pub fn finish_exits(&mut self) {
        if self.exits.0.is_empty() {
            return;
        }
        let last = self.new_block(true);
        // A tree of stores: each node saves one register, then goes on to its parent.
        let mut nodes: Vec<Node> =
            vec![Node { save: None, parent: 0, users: 2, block: Some(last) }];
        let mut known = HashMap::default();
        let mut leaves = Vec::new();
        for (block, note, saved) in std::mem::take(&mut self.exits.0) {
            let leaf = saved.into_iter().fold(0, |parent, save| {
                *known.entry((parent, save)).or_insert_with(|| {
                    nodes[parent].users += 1;
                    nodes.push(Node { save: Some(save), parent, users: 0, block: None });
                    nodes.len() - 1
                })
            });
            nodes[leaf].users += 1;
            leaves.push((block, note, leaf));
        }
        for node in nodes.iter_mut().skip(1).filter(|node| node.users > 1) {
            node.block = Some(self.new_block(true));
        }
        for (block, note, leaf) in leaves {
            self.builder.switch_to_block(block);
            let note = self.number(note);
            self.set_slot(slots::NOTE, note);
            self.save_from(&nodes, leaf);
        }
        for node in nodes.iter().rev() {
            if let (Some(block), Some((reg, value))) = (node.block, node.save) {
                self.builder.switch_to_block(block);
                self.set_slot(slots::SPILL + reg as usize, value);
                self.save_from(&nodes, node.parent);
            }
        }
        self.builder.switch_to_block(last);
        let result = if self.job.entry == 0 {
            let arguments = [self.slot(slots::MACHINE), self.number(self.job.function)];
            self.helper(Helper::Resume, &arguments)
        } else {
            self.constant(LEFT)
        };
        self.ins().return_(&[result]);
    }

    /// Saves registers up the tree until a node has a block of its own, and goes there.
    fn save_from(&mut self, nodes: &[Node], mut node: usize) {
        while let Node { save: Some((reg, value)), block: None, parent, .. } = nodes[node] {
            self.set_slot(slots::SPILL + reg as usize, value);
            node = parent;
        }
        self.ins().jump(nodes[node].block.expect("the root has a block"), &[]);
    }
}

struct Node {
    save: Option<Save>,
    parent: usize,
    users: u32,
    block: Option<Block>,
}
