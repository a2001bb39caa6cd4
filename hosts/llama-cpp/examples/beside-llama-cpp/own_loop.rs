//! The loop that an app writes on llama-cpp-2 alone, with llama.cpp's template, sampler and grammar.

use std::num::NonZeroU32;
use std::time::Instant;

use logitwise_llama_cpp::backend;
use logitwise_llama_cpp::llama_cpp_2::context::LlamaContext;
use logitwise_llama_cpp::llama_cpp_2::context::params::LlamaContextParams;
use logitwise_llama_cpp::llama_cpp_2::llama_batch::LlamaBatch;
use logitwise_llama_cpp::llama_cpp_2::model::{LlamaChatMessage, LlamaModel};
use logitwise_llama_cpp::llama_cpp_2::sampling::LlamaSampler;
use logitwise_llama_cpp::llama_cpp_2::token::LlamaToken;

pub const QUESTIONS: [&str; 5] =
    ["Name a fruit.", "Where does it grow?", "How is it eaten?", "Is it healthy?", "Name another."];

pub fn context_params() -> LlamaContextParams {
    let threads = std::thread::available_parallelism().map_or(1, usize::from) as i32;
    LlamaContextParams::default()
        .with_n_ctx(NonZeroU32::new(1024))
        .with_n_threads(threads)
        .with_n_threads_batch(threads)
}

pub struct OwnLoop<'a> {
    model: &'a LlamaModel,
    context: LlamaContext<'a>,
    cached: Vec<LlamaToken>,
    /// When the latest reply had its first token, and how many it drew.
    pub first_token_at: Instant,
    pub tokens: usize,
}

impl<'a> OwnLoop<'a> {
    pub fn new(model: &'a LlamaModel) -> Self {
        Self {
            model,
            context: model.new_context(backend(), context_params()).unwrap(),
            cached: Vec::new(),
            first_token_at: Instant::now(),
            tokens: 0,
        }
    }

    fn feed(&mut self, tokens: &[LlamaToken]) {
        let mut batch = LlamaBatch::new(tokens.len(), 1);
        for (index, &token) in tokens.iter().enumerate() {
            batch
                .add(token, (self.cached.len() + index) as i32, &[0], index + 1 == tokens.len())
                .unwrap();
        }
        self.context.decode(&mut batch).unwrap();
        self.cached.extend(tokens);
    }

    /// `turns` alternate between the user and the assistant. Like a session, this reuses the cache.
    pub fn reply(&mut self, turns: &[String], mut sampler: LlamaSampler, most: usize) -> String {
        let message = |(text, role): (&String, &str)| {
            LlamaChatMessage::new(role.into(), text.clone()).unwrap()
        };
        // llama.cpp's own ChatML lacks the system message that this model's template adds.
        let system =
            "You are a helpful AI assistant named SmolLM, trained by Hugging Face".to_owned();
        let turns = turns.iter().zip(["user", "assistant"].into_iter().cycle());
        let messages: Vec<_> =
            [(&system, "system")].into_iter().chain(turns).map(message).collect();
        let template = self.model.chat_template(None).unwrap();
        let text = self.model.apply_chat_template(&template, &messages, true).unwrap();
        let vocab = self.model.vocab();
        let mut unread = vocab.tokenize(text.as_bytes(), false, true);
        let kept =
            unread[..unread.len() - 1].iter().zip(&self.cached).take_while(|(a, b)| a == b).count();
        self.context.clear_kv_cache_seq(Some(0), Some(kept as u32), None).unwrap();
        self.cached.truncate(kept);
        unread.drain(..kept);
        let mut bytes = Vec::new();
        for index in 0..most {
            self.feed(&unread);
            let token = sampler.sample(&self.context, -1);
            if index == 0 {
                self.first_token_at = Instant::now();
            }
            self.tokens = index + 1;
            if vocab.is_eog(token) {
                break;
            }
            bytes.extend(vocab.token_to_piece(token, false, None));
            unread = vec![token];
        }
        String::from_utf8_lossy(&bytes).into()
    }

    /// The five questions, each followed by its greedy answer.
    pub fn chat(&mut self) -> Vec<String> {
        let mut turns = Vec::new();
        for question in QUESTIONS {
            turns.push(question.to_owned());
            turns.push(self.reply(&turns, LlamaSampler::greedy(), 40));
        }
        turns
    }
}
