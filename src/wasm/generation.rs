//! Binds the decoding loop. The facade does what each action asks on a transformers.js model.

use std::cell::RefCell;
use std::rc::Rc;

use js_sys::{Uint8Array, Uint32Array};
use serde::Serialize;
use wasm_bindgen::prelude::*;

use super::diagnostics;
use super::sampler::SamplerHandle;
use super::values::{JsParts, JsStep, Stop, to_js, with_logits};
use crate::decode::{DeviceUse, Ending};
use crate::{Abilities, Action, CacheRecord, FinishReason, GeneratedStep, Generation};
use crate::{Origin, PassCost, Result, Row, Sampler};

#[wasm_bindgen]
pub struct CacheHandle(pub(super) Rc<RefCell<CacheRecord>>);

#[wasm_bindgen]
impl CacheHandle {
    /// `cost` has the two members of a `PassCost`, or none.
    #[wasm_bindgen(constructor)]
    pub fn new(
        can_cut: bool,
        tokens_per_pass: usize,
        context: Option<usize>,
        cost: &[u16],
    ) -> Self {
        // A pass never changes its input tensors, so a copy of the cache costs nothing.
        let always = Abilities {
            can_copy: true,
            returns_rows: true,
            batches_beams: true,
            ..Abilities::default()
        };
        let pass_cost = cost
            .first_chunk()
            .map(|&[first_guess, further_guess]| PassCost { first_guess, further_guess });
        let abilities = Abilities { can_cut, tokens_per_pass, context, pass_cost, ..always };
        Self(Rc::new(RefCell::new(CacheRecord::new(abilities))))
    }

    pub fn can_cut(&self) -> bool {
        self.0.borrow().abilities.can_cut
    }

    /// Says what a pass has shown. A graph that has once returned too few rows always will.
    pub fn update(&self, can_cut: bool, has_all_rows: bool) {
        let abilities = &mut self.0.borrow_mut().abilities;
        abilities.can_cut = can_cut;
        abilities.returns_rows &= has_all_rows;
    }

    pub fn forget_from(&self, position: usize) {
        self.0.borrow_mut().forget_from(position);
    }

    pub fn clear(&self) {
        self.0.borrow_mut().clear();
    }
}

/// An [`Action`], as `Action` in `src/js/transformers/generation.ts` declares it.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum JsAction<'a> {
    Forward {
        keep: usize,
        tokens: &'a [u32],
        rows: usize,
        keeps_row: bool,
    },
    ExtendBeams {
        keep: usize,
        parents: &'a [usize],
        tokens: &'a [u32],
    },
    Save {
        slot: usize,
    },
    Restore {
        slot: usize,
    },
    Release {
        slot: usize,
    },
    /// `row` counts from the start of a batch of beams, or back from -1. The kept row has none.
    Feed {
        row: Option<i32>,
        device: &'static str,
    },
    Encode {
        text: &'a str,
    },
    Progress {
        fed: usize,
        total: usize,
    },
    Step {
        step: JsStep<'a>,
        choice_index: usize,
        origin: &'static str,
        score: Option<f64>,
        parts: JsParts<'a>,
    },
    Done,
}

fn step_action(step: &GeneratedStep) -> JsAction<'_> {
    JsAction::Step {
        step: JsStep::from(&step.step),
        choice_index: step.choice_index,
        origin: match step.origin {
            Origin::Drawn => "drawn",
            Origin::Forced => "forced",
            Origin::Drafted => "drafted",
        },
        score: step.score,
        parts: JsParts::new(
            &step.delta.text,
            &step.delta.reasoning,
            &step.calls,
            step.delta.pending_call.as_ref(),
        ),
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct JsEnding<'a> {
    parts: JsParts<'a>,
    /// Each quote's pointer, and its start and end in UTF-16 units.
    quotes: Vec<(&'a str, usize, usize)>,
    is_whole: bool,
    tokens: &'a [u32],
    finish_reason: Option<&'static str>,
    stop_reason: Option<Stop<'a>>,
    score: Option<f64>,
}

impl<'a> JsEnding<'a> {
    fn new(ending: &'a Ending, source: &str) -> Self {
        let units = |bytes: usize| source[..bytes].encode_utf16().count();
        Self {
            parts: JsParts::of(&ending.parts),
            quotes: ending
                .quotes
                .iter()
                .map(|(pointer, span)| (&**pointer, units(span.start), units(span.end)))
                .collect(),
            is_whole: ending.is_whole,
            tokens: &ending.tokens,
            finish_reason: ending.finish_reason.map(FinishReason::as_str),
            stop_reason: ending.stop_reason.as_ref().map(Stop::from),
            score: ending.score,
        }
    }
}

#[wasm_bindgen]
pub struct GenerationHandle {
    pub(super) generation: Generation,
    cache: Rc<RefCell<CacheRecord>>,
    /// The sampler while the facade draws with it on the GPU, and the length that its history had.
    lent: Option<(Rc<RefCell<Sampler>>, usize)>,
    quote_source: String,
}

#[wasm_bindgen]
impl GenerationHandle {
    pub(super) fn new(generation: Generation, cache: &CacheHandle) -> Self {
        Self { generation, cache: cache.0.clone(), lent: None, quote_source: String::new() }
    }

    pub(super) fn quoting(self, source: Option<&str>) -> Self {
        Self { quote_source: source.unwrap_or_default().to_owned(), ..self }
    }

    pub fn poll(&mut self) -> Result<JsValue> {
        let action = self.generation.poll(&mut self.cache.borrow_mut())?;
        Ok(to_js(&match action {
            Action::Forward { keep, ref tokens, rows, keeps_row } => {
                JsAction::Forward { keep, tokens, rows, keeps_row }
            }
            Action::ExtendBeams { keep, ref parents, ref tokens } => {
                JsAction::ExtendBeams { keep, parents, tokens }
            }
            Action::Save(slot) => JsAction::Save { slot },
            Action::Restore(slot) => JsAction::Restore { slot },
            Action::Release(slot) => JsAction::Release { slot },
            Action::Feed(row) => JsAction::Feed {
                row: match row {
                    Row::FromEnd(back) => Some(-1 - back as i32),
                    Row::Beam(beam) => Some(beam as i32),
                    Row::Kept => None,
                },
                device: match self.generation.device_use() {
                    DeviceUse::None => "none",
                    DeviceUse::Draw => "draw",
                    DeviceUse::Guess => "guess",
                    DeviceUse::RunAhead => "runAhead",
                },
            },
            Action::Encode(ref text) => JsAction::Encode { text },
            Action::Progress { fed, total } => JsAction::Progress { fed, total },
            Action::Step(ref step) => step_action(step),
            Action::Done => JsAction::Done,
        }))
    }

    pub fn confirm(&mut self) -> Result<()> {
        self.generation.confirm(&mut self.cache.borrow_mut())
    }

    pub fn feed(&mut self, logits: &Uint8Array, dtype: u8) -> Result<()> {
        with_logits(logits, dtype, |row| {
            self.generation.feed_row(row, &mut self.cache.borrow_mut())
        })
    }

    pub fn encoded(&mut self, ids: &[u32]) -> Result<()> {
        self.generation.encoded(ids)
    }

    pub fn lend(&mut self) -> Result<SamplerHandle> {
        let sampler = self.generation.lend()?;
        let length = sampler.prompt().len() + sampler.output().len();
        let handle = SamplerHandle::new(sampler);
        self.lent = Some((handle.0.clone(), length));
        Ok(handle)
    }

    /// The action for the next token that the lent sampler has recorded.
    pub fn drawn(&mut self) -> JsValue {
        let Some((sampler, _)) = &self.lent else { return JsValue::NULL };
        to_js(&step_action(&self.generation.drawn(&sampler.borrow())))
    }

    /// The facade frees its own handle first, so that the sampler need not be copied.
    pub fn take_back(&mut self, passes: usize, has_guessed_wrong: bool) {
        let Some((sampler, length)) = self.lent.take() else { return };
        let sampler = Rc::unwrap_or_clone(sampler).into_inner();
        self.generation.take_back(
            sampler,
            length,
            passes,
            has_guessed_wrong,
            &mut self.cache.borrow_mut(),
        );
    }

    pub fn held_text(&self) -> Result<String> {
        self.generation.held_text(self.lent.as_ref().map(|lent| lent.0.borrow()).as_deref())
    }

    pub fn warnings(&self) -> String {
        diagnostics(self.generation.warnings()).to_string()
    }

    pub fn seed(&self) -> Option<u64> {
        self.generation.seed()
    }

    pub fn prompt(&self) -> Uint32Array {
        self.generation.prompt().into()
    }

    /// Ends the generation, and returns its choices.
    pub fn stop(&mut self) -> Result<JsValue> {
        let endings = self.generation.stop()?.iter();
        Ok(to_js(
            &endings.map(|ending| JsEnding::new(ending, &self.quote_source)).collect::<Vec<_>>(),
        ))
    }

    pub fn usage(&self) -> JsValue {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Usage {
            prompt_tokens: usize,
            cached_tokens: usize,
            output_tokens: usize,
            forward_passes: usize,
            drafted_tokens: usize,
            accepted_tokens: usize,
        }
        let crate::Usage {
            prompt_tokens,
            cached_tokens,
            output_tokens,
            forward_passes,
            drafted_tokens,
            accepted_tokens,
            ..
        } = self.generation.usage();
        to_js(&Usage {
            prompt_tokens,
            cached_tokens,
            output_tokens,
            forward_passes,
            drafted_tokens,
            accepted_tokens,
        })
    }

    pub fn scores(&self) -> JsValue {
        #[derive(Serialize)]
        struct Score<'a> {
            logprob: f64,
            tokens: &'a [u32],
        }
        let scores = self.generation.scores().iter();
        to_js(
            &scores
                .map(|score| Score { logprob: score.logprob, tokens: &score.tokens })
                .collect::<Vec<_>>(),
        )
    }
}
