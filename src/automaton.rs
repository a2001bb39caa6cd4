//! Finds stop strings or bad words in a stream of bytes with an Aho-Corasick automaton.
//!
//! A state is one number, so it can be saved for a rollback. It also tells how many bytes could
//! still become a stop and so must be held back, which libraries do not offer.

#[derive(Clone, Copy, Default)]
struct Node {
    /// The byte that leads here.
    byte: u8,
    /// The length of the longest stop that ends here, or 0.
    matched: u16,
    /// The length of the longest suffix of the text that is a proper prefix of a stop.
    unsettled: u16,
    /// How many bytes lead here.
    depth: u16,
    /// The index of the first child. Children lie together, sorted, and end where those of the next
    /// node begin.
    first_child: u32,
    /// The node of the longest proper suffix.
    fallback: u32,
}

pub(crate) struct Automaton {
    /// The root's step for each byte. Most of a text is read there.
    first_steps: Box<[u32; 256]>,
    /// The nodes in breadth-first order, with the root first.
    nodes: Vec<Node>,
}

impl Automaton {
    /// Builds the automaton. `stops` must be sorted and distinct, and none may be empty.
    pub fn new(stops: &[String]) -> Self {
        let mut automaton = Self { nodes: vec![Node::default()], first_steps: Box::new([0; 256]) };
        // For each node of one depth, the stops that pass through it.
        let mut level = vec![stops];
        let (mut index, mut depth) = (0, 0);
        while !level.is_empty() {
            let mut next_level = Vec::new();
            for passing in level {
                automaton.nodes[index].first_child = automaton.nodes.len() as u32;
                let longer = &passing[passing.partition_point(|stop| stop.len() == depth)..];
                for group in longer.chunk_by(|a, b| a.as_bytes()[depth] == b.as_bytes()[depth]) {
                    automaton.add_child(index, group, depth + 1);
                    next_level.push(group);
                }
                index += 1;
            }
            (level, depth) = (next_level, depth + 1);
        }
        automaton
    }

    fn add_child(&mut self, parent: usize, group: &[String], depth: usize) {
        let byte = group[0].as_bytes()[depth - 1];
        let fallback = if parent == 0 { 0 } else { self.step(self.nodes[parent].fallback, byte) };
        if parent == 0 {
            self.first_steps[usize::from(byte)] = self.nodes.len() as u32;
        }
        let suffix = self.nodes[fallback as usize];
        let goes_on = group.last().is_some_and(|stop| stop.len() > depth);
        self.nodes.push(Node {
            byte,
            matched: if group[0].len() == depth { depth as u16 } else { suffix.matched },
            unsettled: if goes_on { depth as u16 } else { suffix.unsettled },
            depth: depth as u16,
            first_child: 0,
            fallback,
        });
    }

    /// The state after one more byte. The first state is 0.
    pub fn step(&self, mut state: u32, byte: u8) -> u32 {
        while state != 0 {
            let node = self.nodes[state as usize];
            let next = self.nodes.get(state as usize + 1);
            let end = next.map_or(self.nodes.len(), |next| next.first_child as usize);
            let children = &self.nodes[node.first_child as usize..end];
            match children.binary_search_by_key(&byte, |child| child.byte) {
                Ok(child) => return node.first_child + child as u32,
                Err(_) => state = node.fallback,
            }
        }
        self.first_steps[usize::from(byte)]
    }

    /// The state after `bytes`, or None if a stop ends within them.
    pub fn run(&self, state: u32, bytes: &[u8]) -> Option<u32> {
        let step =
            |state, &byte| Some(self.step(state, byte)).filter(|&next| self.matched(next) == 0);
        bytes.iter().try_fold(state, step)
    }

    pub fn states(&self) -> usize {
        self.nodes.len()
    }

    /// The state and the length of each ending of the text that a stop begins with, longest first.
    pub fn suffixes(&self, state: u32) -> impl Iterator<Item = (u32, usize)> {
        let node = |state: u32| self.nodes[state as usize];
        let all = std::iter::successors(Some(state), move |&state| Some(node(state).fallback));
        all.take_while(|&state| state != 0).map(move |state| (state, node(state).depth.into()))
    }

    /// The length of the longest stop that ends at `state`, or 0.
    pub fn matched(&self, state: u32) -> usize {
        self.nodes[state as usize].matched.into()
    }

    /// How many of the last bytes read could still become part of a stop.
    pub fn unsettled(&self, state: u32) -> usize {
        self.nodes[state as usize].unsettled.into()
    }
}
