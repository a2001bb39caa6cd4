//! Binds `Vocabulary`.

use wasm_bindgen::prelude::*;

use crate::{Result, Vocabulary};

#[wasm_bindgen]
pub struct VocabularyHandle(pub(super) Vocabulary);

#[wasm_bindgen]
impl VocabularyHandle {
    pub fn from_tokenizer_json(json: &[u8]) -> Result<Self> {
        Vocabulary::from_tokenizer_json(json).map(Self)
    }

    pub fn unpack(bytes: &[u8], ends: &[u32], special: &[u32]) -> Result<Self> {
        super::unpack_vocabulary(bytes, ends, special).map(Self)
    }

    pub fn share(&self) -> Self {
        Self(self.0.clone())
    }

    pub fn size(&self) -> usize {
        self.0.size()
    }

    pub fn token_bytes(&self, token: u32) -> Option<Vec<u8>> {
        self.0.token_bytes(token).map(Vec::from)
    }

    pub fn is_special(&self, token: u32) -> bool {
        self.0.is_special(token)
    }
}
