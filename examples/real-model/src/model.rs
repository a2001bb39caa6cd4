//! A Llama-style model with its tokenizer.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{self, Llama, LlamaConfig};
use logitwise::Vocabulary;
use tokenizers::Tokenizer;

use crate::files;

pub struct Model {
    llama: Llama,
    config: llama::Config,
    tokenizer: Tokenizer,
    pub vocabulary: Vocabulary,
    /// The model's `generation_config.json`, or else just its EOS.
    pub generation_config: Vec<u8>,
    /// The time spent in `forward` so far.
    pub busy: Duration,
}

/// What the model remembers of one sequence. Cheap to clone, since tensors are shared.
#[derive(Clone)]
pub struct Memory {
    cache: llama::Cache,
    length: usize,
}

impl Model {
    pub fn load(source: &str, tokenizer_source: Option<&str>) -> Result<Self> {
        let config_json: serde_json::Value =
            serde_json::from_slice(&files::read(source, "config.json")?)?;
        let config: LlamaConfig = serde_json::from_value(config_json.clone())
            .with_context(|| format!("{source} is not a Llama-style model"))?;
        let config = config.into_config(false);
        let only_eos = serde_json::json!({ "eos_token_id": config_json["eos_token_id"] });
        let generation_config = files::read(source, "generation_config.json")
            .unwrap_or_else(|_| only_eos.to_string().into());
        let tokenizer_json = files::read(tokenizer_source.unwrap_or(source), "tokenizer.json")?;
        let weights = files::read(source, "model.safetensors")?;
        let weights = VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu)?;
        Ok(Self {
            llama: Llama::load(weights, &config)?,
            config,
            vocabulary: Vocabulary::from_tokenizer_json(&tokenizer_json)?,
            tokenizer: Tokenizer::from_bytes(&tokenizer_json).map_err(|error| anyhow!(error))?,
            generation_config,
            busy: Duration::ZERO,
        })
    }

    pub fn vocab_size(&self) -> usize {
        self.config.vocab_size
    }

    /// The ids of `text`, as a user's turn in ChatML unless it `is_raw` or the model has no ChatML.
    pub fn encode(&self, text: &str, is_raw: bool) -> Result<Vec<u32>> {
        let text = match is_raw || self.tokenizer.token_to_id("<|im_start|>").is_none() {
            true => text.to_owned(),
            false => format!("<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n"),
        };
        let ids =
            self.tokenizer.encode(text, true).map_err(|error| anyhow!(error))?.get_ids().to_vec();
        ensure!(!ids.is_empty(), "the prompt is empty");
        Ok(ids)
    }

    /// The ids of a part of a text.
    pub fn spell(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.tokenizer.encode(text, false).map_err(|error| anyhow!(error))?.get_ids().to_vec())
    }

    pub fn new_memory(&self) -> Result<Memory> {
        Ok(Memory {
            cache: llama::Cache::new(true, DType::F32, &self.config, &Device::Cpu)?,
            length: 0,
        })
    }

    /// Feeds `tokens`, and returns the logits of the token after them.
    pub fn forward(&mut self, tokens: &[u32], memory: &mut Memory) -> Result<Vec<f32>> {
        let (start, context) = (Instant::now(), self.config.max_position_embeddings);
        ensure!(
            memory.length + tokens.len() <= context,
            "the model's context of {context} tokens is full"
        );
        let input = Tensor::new(tokens, &Device::Cpu)?.unsqueeze(0)?;
        let logits =
            self.llama.forward(&input, memory.length, &mut memory.cache)?.squeeze(0)?.to_vec1()?;
        memory.length += tokens.len();
        self.busy += start.elapsed();
        Ok(logits)
    }
}
