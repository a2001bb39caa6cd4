//! Calls after which a sampler must have lost nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use logitwise::ndarray::Array2;
use logitwise::{Code, Constraint, Error, FinishReason, Result, Sampler, SamplerOptions};
use logitwise::{Vocabulary, sample_batch};

use crate::support::{assert_fails, json, params, test, text_sampler};

fn holding_back_a() -> Sampler {
    let vocabulary = Vocabulary::from_tokens(["a", "b", "c"], &[]).unwrap();
    text_sampler(json!({ "max_length": 3, "stop": "abc", "temperature": 0 }), &vocabulary)
}

#[test]
fn a_shorter_prompt_reopens_a_sequence_that_the_length_limit_has_ended() {
    let mut reopened = holding_back_a();
    reopened.set_prompt(&[2, 2]).unwrap();
    assert_eq!(reopened.accept(0).unwrap().text, "a");
    reopened.set_prompt(&[]).unwrap();
    assert_eq!(reopened.fork().accept(1).unwrap().finish_reason, None);

    let mut batch = [holding_back_a(), reopened];
    let rows = Array2::from_shape_fn((2, 3), |(_, id)| f32::from(id == 1));
    let steps = sample_batch(&mut batch, rows.view()).unwrap();
    assert_eq!([steps[0].token, steps[1].token], [1, 1]);
    batch[1].finish();
    assert_eq!(batch[1].text(), "ab");
}

#[test]
fn finish_returns_the_text_that_a_longer_prompt_has_cut_off() {
    let mut sampler = holding_back_a();
    assert_eq!(sampler.accept(0).unwrap().text, "");
    sampler.set_prompt(&[2, 2]).unwrap();
    assert_eq!(sampler.finish_reason(), Some(FinishReason::Length));
    assert_eq!([sampler.finish(), sampler.finish()], ["a", ""]);
}

/// Allows anything, and cannot go back while `is_stuck` is set.
#[derive(Clone)]
struct Stubborn {
    is_stuck: Arc<AtomicBool>,
    accepted: usize,
}

impl Constraint for Stubborn {
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<()> {
        mask[0] = 1 << (1 + self.accepted % 2);
        Ok(())
    }

    fn is_complete(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn accept(&mut self, _: u32) -> Result<bool> {
        self.accepted += 1;
        Ok(true)
    }

    fn rollback(&mut self, tokens: usize) -> Result<()> {
        if self.is_stuck.load(Ordering::Relaxed) {
            return Err(Error::new(Code::CallbackFailed, "no way back"));
        }
        self.accepted -= tokens;
        Ok(())
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }
}

#[test]
fn a_failed_call_leaves_no_token_even_if_the_constraint_cannot_go_back() {
    let is_stuck = Arc::new(AtomicBool::new(true));
    let constraint = Stubborn { is_stuck: is_stuck.clone(), accepted: 0 };
    let options = SamplerOptions::new(3).constraint(constraint);
    let mut sampler =
        Sampler::with_options(&params(json!({ "eos_token_id": 0 })), &options).unwrap();
    let rows = [0.0, 0.0, 0.0, 0.0, 0.0, f32::NAN];
    assert_fails(sampler.verify(&[1], &rows, None), Code::InvalidLogit, "row 1");
    assert_eq!(sampler.output(), [0u32; 0]);
    assert_fails(sampler.sample(&rows[..3]), Code::CallbackFailed, "still ahead of the output");

    is_stuck.store(false, Ordering::Relaxed);
    assert_eq!(sampler.sample(&rows[..3]).unwrap().token, 1);
}
