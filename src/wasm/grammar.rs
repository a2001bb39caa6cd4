//! Binds the grammar engine, which is built as a wasm file of its own.

use wasm_bindgen::prelude::*;

use crate::constraint::GrammarSpec;
use crate::grammar::GrammarState;
use crate::{Constraint, Grammars, Result, json};

#[wasm_bindgen]
pub struct Engine(Grammars);

#[wasm_bindgen]
impl Engine {
    #[wasm_bindgen(constructor)]
    pub fn new(bytes: &[u8], ends: &[u32], special: &[u32]) -> Result<Self> {
        Grammars::new(&super::unpack_vocabulary(bytes, ends, special)?).map(Self)
    }

    /// Compiles a grammar from the JSON text of a `GrammarSpec`.
    pub fn compile(&self, spec: &str) -> Result<Matcher> {
        self.0.compile(&GrammarSpec::from_json(&json::parse(spec)?)).map(Matcher)
    }
}

#[wasm_bindgen]
pub struct Matcher(GrammarState);

#[wasm_bindgen]
impl Matcher {
    #[wasm_bindgen(js_name = fillMask)]
    pub fn fill_mask(&mut self, mask: &mut [u32]) -> Result<()> {
        self.0.fill_mask(mask)
    }

    #[wasm_bindgen(js_name = isComplete)]
    pub fn is_complete(&mut self) -> Result<bool> {
        self.0.is_complete()
    }

    pub fn accept(&mut self, token: u32) -> Result<bool> {
        self.0.accept(token)
    }

    pub fn rollback(&mut self, tokens: usize) -> Result<()> {
        self.0.rollback(tokens)
    }

    #[wasm_bindgen(js_name = forcedBytes)]
    pub fn forced_bytes(&mut self) -> Result<Vec<u8>> {
        self.0.forced_bytes()
    }

    pub fn rest(&mut self) -> Result<Vec<usize>> {
        self.0.bytes_to_close().map(|rest| vec![rest.now, rest.after_any_token])
    }

    #[wasm_bindgen(js_name = limitMask)]
    pub fn limit_mask(&mut self, mask: &mut [u32], most: usize) -> Result<()> {
        self.0.mask_to_close(mask, most)
    }

    pub fn fork(&self) -> Self {
        Self(self.0.clone())
    }
}
