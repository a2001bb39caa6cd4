//! Runs calls on several samplers at once.

use std::cell::RefCell;
use std::rc::Rc;

use bytemuck::cast_mut;
use half::{bf16, f16};
use js_sys::Uint8Array;
use wasm_bindgen::prelude::*;

use super::sampler::SamplerHandle;
use super::values::{self, with_logits};
use crate::batch::{self, in_row};
use crate::sampler::Pick;
use crate::{Dtype, Result, Sampler};

#[wasm_bindgen]
extern "C" {
    /// Gives access to the bits of the caller's logits, many per call because each call into
    /// JavaScript is costly.
    pub type Cells;
    #[wasm_bindgen(method, getter)]
    fn length(this: &Cells) -> usize;
    #[wasm_bindgen(method)]
    fn read(this: &Cells, places: &[u32], bits: &mut [u32]);
    #[wasm_bindgen(method)]
    fn write(this: &Cells, places: &[u32], bits: &[u32]);
}

#[wasm_bindgen]
#[derive(Clone, Default)]
pub struct Batch(Vec<Rc<RefCell<Sampler>>>);

/// Splits concatenated rows of ids, each of which ends at its entry of `ends`.
fn split(ids: &[u32], ends: &[u32]) -> Vec<Vec<u32>> {
    [&0].into_iter()
        .chain(ends)
        .zip(ends)
        .map(|(&start, &end)| ids[start as usize..end as usize].to_vec())
        .collect()
}

impl Batch {
    /// Borrows all the samplers mutably, which is safe because the facade has refused duplicates.
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut [&mut Sampler]) -> T) -> T {
        let mut guards: Vec<_> = self.0.iter().map(|sampler| sampler.borrow_mut()).collect();
        work(&mut guards.iter_mut().map(|guard| &mut **guard).collect::<Vec<_>>())
    }

    fn with_rows<T>(
        &self,
        ids: &[u32],
        ends: &[u32],
        work: impl FnOnce(&mut [&mut Sampler], &[Vec<u32>]) -> Result<T>,
    ) -> Result<T> {
        batch::check_rows(self.0.len(), ends.len())?;
        self.with(|samplers| work(samplers, &split(ids, ends)))
    }
}

#[wasm_bindgen]
impl Batch {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    pub fn add(&mut self, sampler: &SamplerHandle) {
        self.0.push(sampler.0.clone());
    }

    pub fn sample(
        &self,
        logits: &Uint8Array,
        dtype: u8,
        row_stride: Option<usize>,
    ) -> Result<JsValue> {
        self.with(|samplers| {
            let width = batch::common_width(samplers)?.unwrap_or(0);
            let (stride, size) = (row_stride.unwrap_or(width), values::dtype(dtype).size());
            batch::check_flat(values::length(logits, dtype), samplers.len(), width, stride)?;
            // The logits are copied row by row, so that wasm memory need not hold the whole batch.
            let choose = |(row, sampler): (usize, &mut &mut Sampler)| {
                let bytes = logits
                    .subarray((row * stride * size) as u32, ((row * stride + width) * size) as u32);
                with_logits(&bytes, dtype, |row| sampler.choose(row, false, Pick::Draw))
            };
            let choices: Vec<_> = samplers.iter_mut().enumerate().map(choose).collect();
            Ok(values::steps(&batch::record_all(samplers, choices)?))
        })
    }

    /// Touches only the affected elements of `logits`.
    pub fn apply_penalties(
        &self,
        logits: &Cells,
        dtype: u8,
        row_stride: Option<usize>,
        first_token: Option<usize>,
        shard_length: Option<usize>,
    ) -> Result<()> {
        let (length, dtype) = (logits.length(), values::dtype(dtype));
        self.with(|samplers| {
            let (rows, vocab_size) = (samplers.len(), batch::common_width(samplers)?.unwrap_or(0));
            let width = first_token.map_or(vocab_size, |_| {
                shard_length.or(row_stride).unwrap_or(length / rows.max(1))
            });
            let stride = row_stride.unwrap_or(width);
            if let [sampler] = samplers
                && row_stride.is_none()
            {
                sampler.check_shard(first_token, length)?;
            }
            batch::check_flat(length, rows, width, stride)?;
            samplers
                .iter()
                .try_for_each(|sampler| in_row(0, sampler.check_shard(first_token, width)))?;
            for (row, sampler) in samplers.iter().enumerate() {
                let (mut places, mut edits) = (Vec::new(), Vec::new());
                sampler.for_each_penalty(first_token.unwrap_or(0), width, |index, edit| {
                    places.push((row * stride + index) as u32);
                    edits.push(*edit);
                });
                let mut cells = vec![0; places.len()];
                logits.read(&places, &mut cells);
                for (cell, edit) in cells.iter_mut().zip(&edits) {
                    // wasm is little-endian, so a 16-bit logit is the first half of its cell.
                    match dtype {
                        Dtype::F32 => sampler.penalize::<f32>(edit, cast_mut(cell)),
                        Dtype::F16 => sampler.penalize(edit, &mut cast_mut::<_, [f16; 2]>(cell)[0]),
                        Dtype::Bf16 => {
                            sampler.penalize(edit, &mut cast_mut::<_, [bf16; 2]>(cell)[0])
                        }
                    }
                }
                logits.write(&places, &cells);
            }
            Ok(())
        })
    }

    pub fn set_prompts(&self, ids: &[u32], ends: &[u32]) -> Result<()> {
        self.with_rows(ids, ends, |samplers, rows| {
            batch::replace_rows(samplers, rows, Sampler::set_prompt)
        })
    }

    pub fn reset(&self, ids: &[u32], ends: &[u32]) -> Result<()> {
        self.with_rows(ids, ends, |samplers, rows| {
            batch::replace_rows(samplers, rows, Sampler::reset)
        })
    }

    pub fn accept(&self, ids: &[u32], ends: &[u32]) -> Result<Vec<JsValue>> {
        let rows =
            self.with_rows(ids, ends, |samplers, rows| batch::accept_rows(samplers, rows))?;
        Ok(rows.iter().map(|steps| values::steps(steps)).collect())
    }
}
