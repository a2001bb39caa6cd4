//! Slow, plain statements of what a step must give. They share no code with the library.

pub mod exact;
pub mod naive;
#[cfg(all(feature = "grammar", not(target_arch = "wasm32")))]
pub mod templates;

use crate::support::Value;

pub fn number(params: &Value, field: &str) -> f64 {
    params[field].as_f64().unwrap_or_else(|| panic!("{field} is no number"))
}

pub fn names<'a>(params: &'a Value, field: &str) -> impl Iterator<Item = &'a str> {
    params[field].as_array().unwrap().iter().map(|name| name.as_str().unwrap())
}
