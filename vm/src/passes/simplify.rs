//! Uses what is known on the way to each instruction: copies, fields already read or just stored,
//! variants and tests. A block that jumps to a test whose answer it knows goes straight there.

use std::mem::take;

use crate::ir::{Block, Body, Class, Instr, Op, Operand, Order, Reg, Test};
use crate::value::Word;

/// More facts than this are forgotten, oldest first, which keeps the pass linear.
const MOST_FACTS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Fact {
    Copy(Reg, Operand),
    Field(Reg, u8, Operand),
    Length(Reg, Operand),
    Variant(Reg, u16),
    /// The register holds the test's answer, or its opposite when the flag is false.
    Answer(Reg, Test, [Operand; 2], bool),
}

impl Fact {
    fn mentions(self, reg: Reg) -> bool {
        match self {
            Fact::Copy(subject, value)
            | Fact::Field(subject, _, value)
            | Fact::Length(subject, value) => subject == reg || value == reg.into(),
            Fact::Variant(subject, _) => subject == reg,
            Fact::Answer(subject, _, args, _) => subject == reg || args.contains(&reg.into()),
        }
    }
}

type Facts = Vec<Fact>;

struct Simplifier<'a> {
    body: &'a mut Body,
    writes: Vec<u32>,
    /// For a register written once with an operand that never changes: that operand.
    aliases: Vec<Option<Operand>>,
    is_head: Vec<bool>,
    /// Whether a field is read from the register.
    is_opened: Vec<bool>,
    facts: Facts,
}

/// Simplifies a body whose blocks are sorted.
pub fn simplify(body: &mut Body) {
    let mut entries: Vec<Option<Facts>> = vec![None; body.blocks.len()];
    entries[0] = Some(Vec::new());
    let is_structured = body.has_only_natural_loops();
    let mut pass = Simplifier {
        writes: body.write_counts(),
        aliases: vec![None; body.registers.len()],
        is_head: body.loop_heads(),
        is_opened: vec![false; body.registers.len()],
        facts: Vec::new(),
        body,
    };
    for index in 0..entries.len() {
        // A loop that is entered from the side may be reached even when no edge so far does.
        let is_side_entered = pass.is_head[index] && !is_structured;
        let known = entries[index].take().or_else(|| is_side_entered.then(Vec::new));
        let Some(mut facts) = known else { continue };
        if pass.is_head[index] {
            facts.retain(|&fact| is_structured && pass.outlasts_loops(fact));
        }
        pass.facts = facts;
        let source = take(&mut pass.body.blocks[index]);
        let mut block = pass.block(source);
        pass.thread(&mut block);
        for (position, &target) in block.targets.iter().enumerate() {
            let facts = pass.facts_on_edge(&block, position);
            match &mut entries[target as usize] {
                Some(known) => known.retain(|fact| facts.contains(fact)),
                unknown => *unknown = Some(facts),
            }
        }
        pass.body.blocks[index] = block;
    }
    body.tidy();
    join_switches(body);
}

impl Simplifier<'_> {
    fn block(&mut self, mut block: Block) -> Block {
        for instr in &mut block.instrs {
            for arg in &mut instr.args {
                // Only a move may write a register that it reads.
                let source = self.substitute(*arg);
                if instr.op == Op::Move || source.reg().is_none_or(|it| instr.into != Some(it)) {
                    *arg = source;
                }
            }
            self.fold(instr);
            self.learn(instr);
        }
        block.instrs.retain(|instr| instr.op != Op::Move || instr.into != instr.args[0].reg());
        let end = block.instrs.last_mut().expect("a block has an end");
        self.fuse(end, &mut block.targets);
        if let Some(position) = self.way_out(end) {
            *end = Instr::jump(end.site);
            block.targets = vec![block.targets[position]];
        }
        block
    }

    /// Absorbs each small block that this one jumps to, while that settles or sharpens its test.
    fn thread(&mut self, block: &mut Block) {
        for _ in 0..6 {
            let [next] = block.targets[..] else { return };
            let source = &self.body.blocks[next as usize];
            let is_light = |instr: &Instr| matches!(instr.op, Op::Move | Op::Not | Op::Test(_));
            if self.is_head[next as usize]
                || source.instrs.len() > 4
                || !source.instrs[..source.instrs.len() - 1].iter().all(is_light)
            {
                return;
            }
            let source = source.clone();
            let (facts, end) = (self.facts.clone(), source.end().op.clone());
            let written: Vec<_> = source.instrs.iter().filter_map(|instr| instr.into).collect();
            written.iter().for_each(|&into| self.writes[into as usize] += 1);
            let absorbed = self.block(source);
            if absorbed.targets.len() > 1 && absorbed.end().op == end {
                written.iter().for_each(|&into| self.writes[into as usize] -= 1);
                self.facts = facts;
                return;
            }
            block.instrs.pop();
            block.instrs.extend(absorbed.instrs);
            block.targets = absorbed.targets;
        }
    }

    /// No loop changes what is known of registers that are written once before it. Keeping a value
    /// costs a register, so only a record inside a record is remembered: it must be read once, for
    /// its own fields to be updated in place.
    fn outlasts_loops(&self, fact: Fact) -> bool {
        let Fact::Field(record, _, value) = fact else { return false };
        self.writes[record as usize] == 1
            && value.reg().is_some_and(|value| {
                self.writes[value as usize] == 1 && self.is_opened[value as usize]
            })
    }

    fn find<T>(&self, pick: impl Fn(Fact) -> Option<T>) -> Option<T> {
        self.facts.iter().rev().find_map(|&fact| pick(fact))
    }

    /// The operand that `operand` is a copy of, or itself.
    fn origin(&self, operand: Operand) -> Operand {
        let Some(reg) = operand.reg() else { return operand };
        let copied = |fact| match fact {
            Fact::Copy(subject, source) if subject == reg => Some(source),
            _ => None,
        };
        self.aliases[reg as usize].or_else(|| self.find(copied)).unwrap_or(operand)
    }

    /// A variable's own register is read rather than what it was last set to, so that the value
    /// stays in one place.
    fn substitute(&self, operand: Operand) -> Operand {
        let origin = self.origin(operand);
        if origin.is_constant() || self.writes[operand.index()] == 1 { origin } else { operand }
    }

    /// What a fact says of `operand` or of its origin.
    fn known<T>(&self, operand: Operand, pick: impl Fn(Reg, Fact) -> Option<T>) -> Option<T> {
        let about = |reg| self.find(|fact| pick(reg, fact));
        let origin = self.origin(operand);
        about(operand.reg()?).or_else(|| about(origin.reg().filter(|_| origin != operand)?))
    }

    fn fold(&mut self, instr: &mut Instr) {
        let value = match &mut instr.op {
            Op::Field(_, slot) => self.known(instr.args[0], |cell, fact| match fact {
                Fact::Field(subject, at, value) if (subject, at) == (cell, *slot) => Some(value),
                _ => None,
            }),
            Op::Length => self.known(instr.args[0], |list, fact| match fact {
                Fact::Length(subject, length) if subject == list => Some(length),
                _ => None,
            }),
            Op::Not => {
                let word = self.body.word(instr.args[0]);
                word.map(|word| self.body.add_index(u32::from(word.0 == 0)))
            }
            Op::Test(test) => {
                self.sharpen(test, &instr.args);
                self.answer(*test, &instr.args).map(|holds| self.body.add_index(holds.into()))
            }
            Op::Branch(test) => return self.sharpen(test, &instr.args),
            _ => None,
        };
        if let Some(value) = value {
            (instr.op, instr.args) = (Op::Move, vec![value]);
        }
    }

    /// A value that fits the word equals only the same word, unless it is a Float or a Decimal.
    fn sharpen(&self, test: &mut Test, args: &[Operand]) {
        let is = |word: Word| args.iter().any(|&arg| self.body.word(arg) == Some(word));
        let has_word = args.iter().any(|&arg| self.body.word(arg).is_some());
        let are = |class| args.iter().all(|&arg| self.body.register(arg).class == class);
        match test {
            Test::Equal(Order::Structure) if are(Class::Integer) => {
                *test = Test::Equal(Order::Integer)
            }
            Test::Equal(Order::MaybeFloat) if are(Class::Float) => {
                *test = Test::Equal(Order::Float)
            }
            Test::Equal(Order::Text | Order::Structure) if has_word => *test = Test::Same,
            Test::Equal(_) if is(Word::NOTHING) => *test = Test::Same,
            _ => {}
        }
    }

    fn answer(&self, test: Test, args: &[Operand]) -> Option<bool> {
        let (left, right) = (self.origin(args[0]), self.origin(args[1]));
        let is_present = |operand| !self.body.register(operand).is_optional;
        let signed = |word: Word| word.0 as i64;
        match (test, self.body.word(left), self.body.word(right)) {
            (Test::Same | Test::Equal(Order::Integer), Some(left), Some(right)) => {
                Some(left == right)
            }
            (Test::Less(Order::Integer), Some(left), Some(right)) => {
                Some(signed(left) < signed(right))
            }
            (Test::AtMost(Order::Integer), Some(left), Some(right)) => {
                Some(signed(left) <= signed(right))
            }
            (Test::Same, _, Some(Word::NOTHING)) if is_present(left) => Some(false),
            (Test::Same, Some(Word::NOTHING), _) if is_present(right) => Some(false),
            (Test::Same, _, Some(_)) if self.body.register(left).class == Class::Pointer => {
                Some(false)
            }
            _ => None,
        }
    }

    /// Turns a branch on a test's answer into a branch on the test.
    fn fuse(&self, end: &mut Instr, targets: &mut [u32]) {
        if end.op != Op::Branch(Test::Same) || self.body.word(end.args[1]) != Some(Word(0)) {
            return;
        }
        if let Some((test, args, holds)) = self.answer_in(end.args[0]) {
            (end.op, end.args) = (Op::Branch(test), args.to_vec());
            if holds {
                targets.swap(0, 1);
            }
        }
    }

    fn answer_in(&self, operand: Operand) -> Option<(Test, [Operand; 2], bool)> {
        self.known(operand, |reg, fact| match fact {
            Fact::Answer(subject, test, args, holds) if subject == reg => Some((test, args, holds)),
            _ => None,
        })
    }

    /// The position of the one target that a fork can take.
    fn way_out(&self, end: &Instr) -> Option<usize> {
        match &end.op {
            Op::Branch(test) => self.answer(*test, &end.args).map(|holds| usize::from(!holds)),
            Op::Switch { variants, .. } => {
                let bare = self.body.word(end.args[0]).map(|word| (word.0 >> 1) as u16);
                let variant = bare.or_else(|| {
                    self.known(end.args[0], |reg, fact| match fact {
                        Fact::Variant(subject, variant) if subject == reg => Some(variant),
                        _ => None,
                    })
                })?;
                Some(variants.iter().position(|it| it.0 == variant).unwrap_or(variants.len()))
            }
            _ => None,
        }
    }

    fn learn(&mut self, instr: &Instr) {
        let Some(into) = instr.into else { return };
        let mut learnt = Vec::new();
        match instr.op {
            Op::Move if instr.args[0] == into.into() => return,
            Op::Move => learnt.extend(self.learn_copy(into, instr.args[0])),
            Op::Field(_, slot) => {
                instr.reads().for_each(|record| self.is_opened[record as usize] = true);
                learnt.extend(instr.args[0].reg().map(|it| Fact::Field(it, slot, into.into())));
            }
            Op::Length => {
                learnt.extend(instr.args[0].reg().map(|it| Fact::Length(it, into.into())))
            }
            Op::Build(cell) => {
                learnt.push(Fact::Variant(into, cell.tag));
                let slots = instr.args.iter().zip(0..16);
                learnt.extend(slots.map(|(&value, slot)| Fact::Field(into, slot, value)));
            }
            Op::Update(_, slot) => learnt.push(Fact::Field(into, slot, instr.args[1])),
            Op::Test(test) => {
                learnt.push(Fact::Answer(into, test, [instr.args[0], instr.args[1]], true));
            }
            Op::Not => learnt.extend(
                self.answer_in(instr.args[0])
                    .map(|(test, args, holds)| Fact::Answer(into, test, args, !holds)),
            ),
            _ => {}
        }
        if self.writes[into as usize] > 1 {
            self.facts.retain(|fact| !fact.mentions(into));
        }
        if !instr.args.contains(&into.into()) {
            self.facts.extend(learnt);
        }
        let excess = self.facts.len().saturating_sub(MOST_FACTS);
        self.facts.drain(..excess);
    }

    fn learn_copy(&mut self, into: Reg, source: Operand) -> Option<Fact> {
        if self.body.register(source).is_optional && !self.body.register(into.into()).is_optional {
            return None;
        }
        // A write that is the only one comes before every read, so the two stay equal for good.
        let is_fixed =
            |operand: Operand| operand.is_constant() || self.writes[operand.index()] == 1;
        if is_fixed(into.into()) && is_fixed(source) {
            self.aliases[into as usize] = Some(source);
            return None;
        }
        Some(Fact::Copy(into, source))
    }

    fn facts_on_edge(&self, block: &Block, position: usize) -> Facts {
        let mut facts = self.facts.clone();
        let end = block.end();
        match (&end.op, end.args.first().and_then(|arg| arg.reg())) {
            (Op::Branch(Test::Same), Some(reg))
                if position == 0
                    && self.body.word(end.args[1]).is_some_and(|word| word != Word::FAILED) =>
            {
                facts.push(Fact::Copy(reg, end.args[1]));
            }
            (Op::Switch { variants, .. }, Some(reg)) if position < variants.len() => {
                facts.push(Fact::Variant(reg, variants[position].0));
            }
            _ => {}
        }
        facts
    }
}

/// Makes one switch of a chain of switches on the same value.
fn join_switches(body: &mut Body) {
    let entries = body.entry_counts();
    let mut is_joined = vec![false; body.blocks.len()];
    for index in 0..body.blocks.len() {
        while !is_joined[index]
            && let Op::Switch { .. } = body.blocks[index].end().op
            && let Some(&rest) = body.blocks[index].targets.last()
            && let Block { instrs, targets } = &body.blocks[rest as usize]
            && let Op::Switch { variants: further, .. } = &instrs[0].op
            && entries[rest as usize] == 1
            && instrs[0].args == body.blocks[index].end().args
        {
            is_joined[rest as usize] = true;
            let (further, further_targets) = (further.clone(), targets.clone());
            let Block { instrs, targets } = &mut body.blocks[index];
            let Some(Instr { op: Op::Switch { variants, .. }, .. }) = instrs.last_mut() else {
                unreachable!("the loop's condition found a switch")
            };
            targets.pop();
            for (position, target) in further_targets.into_iter().enumerate() {
                match further.get(position) {
                    Some(variant) if variants.contains(variant) => continue,
                    variant => variants.extend(variant),
                }
                targets.push(target);
            }
        }
        drop_last_case(&mut body.blocks[index]);
    }
    body.sort_blocks();
}

/// When a switch lists every variant, the last one takes the place of the others.
fn drop_last_case(block: &mut Block) {
    let end = block.instrs.last_mut().expect("a block has an end");
    if let Op::Switch { variants, cells, bare } = &mut end.op
        && variants.len() == usize::from(*cells + *bare)
    {
        variants.pop();
        block.targets.pop();
        if variants.is_empty() {
            *end = Instr::jump(end.site);
        }
    }
}
