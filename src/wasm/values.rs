//! Copies logits into wasm memory, and converts results into JavaScript values.

use std::cell::Cell;

use js_sys::{Float32Array, Uint8Array};
use serde::Serialize;
use wasm_bindgen::prelude::*;

use crate::json::Json;
use crate::kernels::Logits;
use crate::reply::{Call, Parts, PendingCall};
use crate::{Dtype, Explanation, FinishReason, GpuStats, Step, StopReason};

pub(super) fn dtype(code: u8) -> Dtype {
    [Dtype::F32, Dtype::F16, Dtype::Bf16][usize::from(code) % 3]
}

/// Lends a copy of `bytes` in wasm memory, aligned for any logit.
pub(super) fn with_bytes<T>(bytes: &Uint8Array, work: impl FnOnce(&[u8]) -> T) -> T {
    thread_local!(static STAGING: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
    const CACHE_LINE: usize = 64;
    let (mut staging, length) = (STAGING.take(), bytes.length() as usize);
    if staging.len() < length + CACHE_LINE {
        drop(staging);
        staging = vec![0; length + CACHE_LINE];
    }
    let start = staging.as_ptr().addr().wrapping_neg() % CACHE_LINE;
    let copy = &mut staging[start..start + length];
    bytes.copy_to(copy);
    let result = work(copy);
    STAGING.set(staging);
    result
}

pub(super) fn with_logits<T>(
    bytes: &Uint8Array,
    code: u8,
    work: impl FnOnce(Logits<'_>) -> T,
) -> T {
    with_bytes(bytes, |bytes| work(Logits::from_bytes(bytes, dtype(code))))
}

pub(super) fn length(bytes: &Uint8Array, code: u8) -> usize {
    bytes.length() as usize / dtype(code).size()
}

pub(super) fn to_js(value: &impl Serialize) -> JsValue {
    let serializer = serde_wasm_bindgen::Serializer::new().serialize_missing_as_null(true);
    value.serialize(&serializer).unwrap_or(JsValue::NULL)
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Stop<'a> {
    Token(u32),
    Text(&'a str),
}

impl<'a> From<&'a StopReason> for Stop<'a> {
    fn from(reason: &'a StopReason) -> Self {
        match reason {
            StopReason::Token(token) => Self::Token(*token),
            StopReason::Text(text) => Self::Text(text),
        }
    }
}

#[derive(Serialize)]
struct Top {
    token: u32,
    logprob: f32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct JsStep<'a> {
    token: u32,
    text: &'a str,
    finish_reason: Option<&'static str>,
    stop_reason: Option<Stop<'a>>,
    logprob: Option<f32>,
    top_logprobs: Vec<Top>,
}

impl<'a> From<&'a Step> for JsStep<'a> {
    fn from(step: &'a Step) -> Self {
        Self {
            token: step.token,
            text: &step.text,
            finish_reason: step.finish_reason.map(FinishReason::as_str),
            stop_reason: step.stop_reason.as_ref().map(Stop::from),
            logprob: step.logprob,
            top_logprobs: step
                .top_logprobs
                .iter()
                .map(|top| Top { token: top.token, logprob: top.logprob })
                .collect(),
        }
    }
}

/// A finished or a pending call. Its arguments are JSON text, which keeps the order of their keys
/// and every digit of their numbers.
#[derive(Serialize)]
struct JsCall<'a> {
    id: &'a str,
    name: &'a str,
    json: String,
}

/// `ReplyParts` in `src/js/reply.ts`.
#[derive(Serialize)]
pub(super) struct JsParts<'a> {
    text: &'a str,
    reasoning: &'a str,
    calls: Vec<JsCall<'a>>,
    pending: Option<JsCall<'a>>,
}

impl<'a> JsParts<'a> {
    pub fn new(
        text: &'a str,
        reasoning: &'a str,
        calls: &'a [Call],
        pending: Option<&'a PendingCall>,
    ) -> Self {
        let finished = |call: &'a Call| JsCall {
            id: &call.id,
            name: &call.name,
            json: Json::Object(call.arguments.clone()).to_string(),
        };
        let pending = pending.map(|call| JsCall {
            id: &call.id,
            name: &call.name,
            json: call.arguments.clone(),
        });
        Self { text, reasoning, calls: calls.iter().map(finished).collect(), pending }
    }

    pub fn of(parts: &'a Parts) -> Self {
        Self::new(&parts.text, &parts.reasoning, &parts.calls, parts.pending.as_ref())
    }
}

pub(super) fn step(step: &Step) -> JsValue {
    to_js(&JsStep::from(step))
}

pub(super) fn steps(steps: &[Step]) -> JsValue {
    steps.iter().map(step).collect::<js_sys::Array>().into()
}

pub(super) fn explanation(explanation: &Explanation) -> JsValue {
    #[derive(Serialize)]
    struct Stage {
        name: &'static str,
        survivors: usize,
    }
    #[derive(Serialize)]
    struct Explained {
        #[serde(with = "serde_wasm_bindgen::preserve")]
        logits: Float32Array,
        #[serde(with = "serde_wasm_bindgen::preserve")]
        probabilities: Float32Array,
        stages: Vec<Stage>,
        /// By id, the stage that removed the token, counted from 1.
        #[serde(with = "serde_wasm_bindgen::preserve")]
        removers: Uint8Array,
    }
    let stages = explanation.stages.iter();
    to_js(&Explained {
        logits: explanation.logits[..].into(),
        probabilities: explanation.probabilities[..].into(),
        stages: stages
            .map(|stage| Stage { name: stage.name, survivors: stage.survivors })
            .collect(),
        removers: explanation.removers[..].into(),
    })
}

pub(super) fn gpu_stats(stats: GpuStats) -> JsValue {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Counts {
        submits: f64,
        read_backs: f64,
        bytes_read_back: f64,
        buffers_created: f64,
        pipelines_created: f64,
        dispatches: f64,
        bytes_copied: f64,
        bytes_uploaded: f64,
    }
    to_js(&Counts {
        submits: stats.submits as f64,
        read_backs: stats.read_backs as f64,
        bytes_read_back: stats.bytes_read_back as f64,
        buffers_created: stats.buffers_created as f64,
        pipelines_created: stats.pipelines_created as f64,
        dispatches: stats.dispatches as f64,
        bytes_copied: stats.bytes_copied as f64,
        bytes_uploaded: stats.bytes_uploaded as f64,
    })
}
