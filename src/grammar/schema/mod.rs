//! Translates JSON Schema, exactly: what cannot be enforced is refused by keyword and place.
//!
//! A schema is a set of values. The module `sets` reads it as a union of shapes, each of one type,
//! and intersects and subtracts those, which gives `allOf`, `oneOf`, `not` and `if`. A shape
//! names the sets of its members without looking into them, so recursion needs no special case.
//! The module `emit` then gives each set that a value can reach a symbol.

mod emit;
mod sets;

pub(super) use emit::{translate, translate_arguments};
