//! Drops what nothing reads, and gives each independent use of a register one of its own.

use super::sets::Sets;
use crate::ir::{Body, LiveSet, Liveness, Op, Reg};

/// Removes pure instructions whose results are dead, then renumbers: two writes share a register
/// only when some read may see either. Most registers are then written once.
pub fn renew(body: &mut Body) {
    let liveness = Liveness::of(body);
    let mut live = LiveSet::new(body);
    for block in &mut body.blocks {
        liveness.at_end(block, &mut live);
        block.instrs.reverse();
        block.instrs.retain(|instr| {
            let is_dead = instr.op.is_pure() && instr.into.is_some_and(|into| live.mask(into) == 0);
            if !is_dead {
                live.step_back(instr);
            }
            !is_dead
        });
        block.instrs.reverse();
    }
    split(body, &Liveness::of(body));
}

fn split(body: &mut Body, liveness: &Liveness) {
    // A version stands for a parameter, a write, or a register's value at the start of a block.
    let mut originals: Vec<Reg> = (0..body.parameters).collect();
    let mut starts = Vec::new();
    for entries in &liveness.0 {
        starts.push(originals.len() as u32);
        originals.extend(entries.iter().map(|&(reg, _)| reg));
    }
    let mut versions = Sets::new(originals.len());
    let at_start =
        |block: usize| liveness.0[block].iter().map(|&(reg, _)| reg).zip(starts[block]..);
    at_start(0).for_each(|(parameter, version)| versions.join(parameter, version));
    let mut current = vec![0; body.registers.len()];
    for (index, block) in body.blocks.iter_mut().enumerate() {
        at_start(index).for_each(|(reg, version)| current[reg as usize] = version);
        for instr in &mut block.instrs {
            for arg in instr.args.iter_mut().filter(|arg| !arg.is_constant()) {
                *arg = current[arg.index()].into();
            }
            if let Some(into) = &mut instr.into {
                originals.push(*into);
                current[*into as usize] = versions.add();
                *into = current[*into as usize];
            }
        }
        for (reg, version) in block.targets.iter().flat_map(|&target| at_start(target as usize)) {
            versions.join(current[reg as usize], version);
        }
    }
    let mut registers = Vec::new();
    let mut numbers: Vec<Reg> = Vec::with_capacity(versions.len());
    for (version, &original) in originals.iter().enumerate() {
        let first = versions.find(version as u32) as usize;
        if first == version {
            registers.push(body.registers[original as usize]);
        }
        numbers.push(numbers.get(first).copied().unwrap_or(registers.len() as Reg - 1));
    }
    body.registers = registers;
    rename(body, &numbers);
}

fn rename(body: &mut Body, numbers: &[Reg]) {
    for instr in body.instrs_mut() {
        instr.into = instr.into.map(|into| numbers[into as usize]);
        for arg in instr.args.iter_mut().filter(|arg| !arg.is_constant()) {
            *arg = numbers[arg.index()].into();
        }
    }
}

/// Lets an instruction write a variable directly when its result is only moved there.
pub fn coalesce(body: &mut Body) {
    let reads = body.read_counts();
    let registers = &body.registers;
    for block in &mut body.blocks {
        block.instrs.dedup_by(|next, instr| {
            let (Some(result), Some(variable)) = (instr.into, next.into) else { return false };
            let joins = next.op == Op::Move
                && next.args[0] == result.into()
                && reads[result as usize] == 1
                && registers[result as usize].class == registers[variable as usize].class;
            if joins {
                instr.into = next.into;
            }
            joins
        });
    }
}
