//! The order of a body's blocks, and its loops.

use std::mem::take;

use super::{Block, BlockId, Body, Instr, Op};

/// The nearest block that lies on every way to both, by the blocks' `dominators`.
pub fn meet(dominators: &[usize], mut left: usize, mut right: usize) -> usize {
    while left != right {
        (left, right) = (dominators[left.max(right)], left.min(right));
    }
    left
}

impl Body {
    /// Drops unreachable blocks, joins each block to its only successor's, and puts them in
    /// reverse postorder: afterwards only the edges that close a loop lead backwards.
    pub fn tidy(&mut self) {
        self.sort_blocks();
        let mut entries = self.entry_counts();
        let mut has_joined = false;
        for index in 0..self.blocks.len() {
            while let [next] = self.blocks[index].targets[..]
                && entries[next as usize] == 1
                && next as usize != index
            {
                entries[next as usize] = 0;
                let next = take(&mut self.blocks[next as usize]);
                let block = &mut self.blocks[index];
                block.instrs.pop();
                block.instrs.extend(next.instrs);
                block.targets = next.targets;
                has_joined = true;
            }
        }
        if has_joined {
            self.sort_blocks();
        }
    }

    /// Keeps the reachable blocks, in reverse postorder.
    pub fn sort_blocks(&mut self) {
        let mut is_seen = vec![false; self.blocks.len()];
        let mut postorder = Vec::new();
        let mut path = vec![(0, self.blocks[0].targets.len())];
        is_seen[0] = true;
        while let Some((block, remaining)) = path.last_mut() {
            let Some(position) = remaining.checked_sub(1) else {
                postorder.push(*block);
                path.pop();
                continue;
            };
            *remaining = position;
            let next = self.blocks[*block].targets[position] as usize;
            if !std::mem::replace(&mut is_seen[next], true) {
                path.push((next, self.blocks[next].targets.len()));
            }
        }
        let mut numbers = vec![0; self.blocks.len()];
        for (number, &block) in postorder.iter().rev().enumerate() {
            numbers[block] = number as BlockId;
        }
        let mut blocks = take(&mut self.blocks);
        self.blocks = postorder.iter().rev().map(|&block| take(&mut blocks[block])).collect();
        for target in self.blocks.iter_mut().flat_map(|block| &mut block.targets) {
            *target = numbers[*target as usize];
        }
    }

    /// The blocks that can be reached by entering only open ones.
    pub fn reached_from(&self, start: usize, is_open: impl Fn(&Block) -> bool) -> Vec<bool> {
        let mut is_reached = vec![false; self.blocks.len()];
        let mut pending = vec![start];
        while let Some(block) = pending.pop() {
            if is_open(&self.blocks[block]) && !std::mem::replace(&mut is_reached[block], true) {
                pending.extend(self.blocks[block].targets.iter().map(|&target| target as usize));
            }
        }
        is_reached
    }

    /// How many edges lead to each block.
    pub fn entry_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.blocks.len()];
        self.edges().for_each(|(_, to)| counts[to] += 1);
        counts
    }

    pub fn edges(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        let blocks = self.blocks.iter().enumerate();
        blocks.flat_map(|(from, block)| block.targets.iter().map(move |&to| (from, to as usize)))
    }

    pub fn predecessors(&self) -> Vec<Vec<usize>> {
        let mut predecessors = vec![Vec::new(); self.blocks.len()];
        self.edges().for_each(|(from, to)| predecessors[to].push(from));
        predecessors
    }

    /// For each of the sorted blocks, the nearest other that lies on every way to it. Every loop
    /// must be natural, so that the edges which close one add no way.
    pub fn dominators(&self) -> Vec<usize> {
        let mut dominators = vec![0; self.blocks.len()];
        for (index, from) in self.predecessors().iter().enumerate() {
            let earlier = from.iter().copied().filter(|&it| it < index);
            dominators[index] =
                earlier.reduce(|left, right| meet(&dominators, left, right)).unwrap_or(0);
        }
        dominators
    }

    /// Whether each of the sorted blocks starts a loop.
    pub fn loop_heads(&self) -> Vec<bool> {
        let mut is_head = vec![false; self.blocks.len()];
        self.edges().for_each(|(from, to)| is_head[to] |= to <= from);
        is_head
    }

    /// Calls `visit` with the head of each loop and each block on the way back to it. A block that
    /// lies before the head enters the loop from the side.
    fn each_in_loops(&self, mut visit: impl FnMut(usize, usize)) {
        if self.edges().all(|(from, to)| from < to) {
            return;
        }
        let predecessors = self.predecessors();
        let mut last_loop = vec![usize::MAX; self.blocks.len()];
        for head in 0..self.blocks.len() {
            let mut pending: Vec<_> =
                predecessors[head].iter().copied().filter(|&it| it >= head).collect();
            while let Some(block) = pending.pop() {
                if std::mem::replace(&mut last_loop[block], head) != head {
                    visit(head, block);
                    pending.extend(predecessors[block].iter().filter(|_| block > head));
                }
            }
        }
    }

    /// How many loops surround each of the sorted blocks.
    pub fn loop_depths(&self) -> Vec<u32> {
        let mut depths = vec![0; self.blocks.len()];
        self.each_in_loops(|_, block| depths[block] += 1);
        depths
    }

    /// Whether every loop of the sorted blocks is entered only at its head.
    pub fn has_only_natural_loops(&self) -> bool {
        let mut is_natural = true;
        self.each_in_loops(|head, block| is_natural &= block >= head);
        is_natural
    }

    /// Gives every edge from a fork to a join a block of its own, where code for it can go.
    pub fn split_edges(&mut self) {
        let entries = self.entry_counts();
        for index in 0..self.blocks.len() {
            for position in 0..self.blocks[index].targets.len() {
                let block = &self.blocks[index];
                let target = block.targets[position];
                if block.targets.len() > 1 && entries[target as usize] > 1 {
                    let instrs = vec![Instr::jump(block.end().site)];
                    let between = self.add_block(Block { instrs, targets: vec![target] });
                    self.blocks[index].targets[position] = between;
                }
            }
        }
        self.sort_blocks();
    }

    /// Gives every loop of the sorted blocks one block through which it is entered.
    pub fn join_loop_entries(&mut self) {
        for (head, from) in self.predecessors().into_iter().enumerate() {
            let entering = Vec::from_iter(from.iter().filter(|&&it| it < head));
            if entering.len() > 1 && entering.len() < from.len() {
                let instrs = vec![Instr::jump(self.blocks[head].instrs[0].site)];
                let entry = self.add_block(Block { instrs, targets: vec![head as BlockId] });
                for &block in entering {
                    let targets = self.blocks[block].targets.iter_mut();
                    targets.filter(|it| **it as usize == head).for_each(|it| *it = entry);
                }
            }
        }
        self.sort_blocks();
    }

    /// Leads every edge past the blocks that only jump.
    pub fn skip_empty_blocks(&mut self) {
        let mut destinations: Vec<_> = (0..self.blocks.len() as BlockId).collect();
        for (index, block) in self.blocks.iter().enumerate().rev() {
            if block.instrs[0].op == Op::Jump {
                destinations[index] = destinations[block.targets[0] as usize];
            }
        }
        for target in self.blocks.iter_mut().flat_map(|block| &mut block.targets) {
            *target = destinations[*target as usize];
        }
        self.tidy();
    }
}
