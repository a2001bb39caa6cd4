//! Translates JSON Schema exactly. A keyword that cannot be enforced is refused with its path.
//!
//! A schema denotes a set of values. The module `sets` reads it as a union of shapes, each of one
//! JSON type, and intersects and subtracts such unions to implement `allOf`, `oneOf`, `not` and
//! `if`. A shape refers to the sets of its members without evaluating them, so recursion needs no
//! special case. The module `emit` then gives each reachable set a grammar symbol.

mod emit;
mod sets;

pub(super) use emit::{translate, translate_arguments};
