//! Shapes, which are sets of values of one JSON type, and their building blocks.

use std::rc::Rc;

use super::arrays::Arrays;
use super::numbers::Numbers;
use super::objects::Objects;
use super::strings::Strings;

/// A union of shapes, which is the evaluated form of a set.
pub(crate) type Shapes<'a> = Rc<[Shape<'a>]>;

#[derive(Clone)]
pub(crate) enum Shape<'a> {
    Null,
    Boolean(bool),
    Number(Rc<Except<Numbers>>),
    /// A single string, as `const` and `enum` give.
    Text(&'a str),
    String(Rc<Except<Strings<'a>>>),
    Array(Rc<Except<Arrays>>),
    Object(Rc<Except<Objects<'a>>>),
}

/// The values of `base` that are in none of `excluded`.
///
/// Spelled out as a union, a difference would multiply with each set that is taken away.
pub(crate) struct Except<T> {
    pub base: Rc<T>,
    pub excluded: Vec<Rc<T>>,
}

impl<T> Except<T> {
    pub fn all_of(base: T) -> Rc<Self> {
        Rc::new(Self { base: Rc::new(base), excluded: Vec::new() })
    }
}

/// How many characters, items or properties there may be.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Counts {
    pub min: u32,
    pub max: Option<u32>,
}

impl Counts {
    pub fn exactly(count: usize) -> Self {
        Self { min: count as u32, max: Some(count as u32) }
    }

    pub fn and(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.into_iter().chain(other.max).min() }
    }

    pub fn is_empty(self) -> bool {
        !self.contains(self.min)
    }

    pub fn contains(self, count: u32) -> bool {
        count >= self.min && self.max.is_none_or(|max| count <= max)
    }

    /// Returns a count from which `contains` gives the same answer for all larger counts.
    pub fn settled_from(self) -> u32 {
        self.max.map_or(self.min, |max| max + 1)
    }
}
