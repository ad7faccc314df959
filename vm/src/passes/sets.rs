//! Disjoint sets of small numbers.

#[derive(Default)]
pub struct Sets {
    parents: Vec<u32>,
}

impl Sets {
    pub fn new(size: usize) -> Sets {
        Sets { parents: (0..size as u32).collect() }
    }

    pub fn len(&self) -> usize {
        self.parents.len()
    }

    pub fn add(&mut self) -> u32 {
        self.parents.push(self.parents.len() as u32);
        self.parents.len() as u32 - 1
    }

    /// The smallest member of a number's set.
    pub fn find(&mut self, mut member: u32) -> u32 {
        while self.parents[member as usize] != member {
            let above = self.parents[self.parents[member as usize] as usize];
            self.parents[member as usize] = above;
            member = above;
        }
        member
    }

    pub fn join(&mut self, left: u32, right: u32) {
        let (left, right) = (self.find(left), self.find(right));
        self.parents[left.max(right) as usize] = left.min(right);
    }
}
