//! A decoding loop in which neither the logits nor the token leave burn's device.

use anyhow::{Result, anyhow, ensure};
use burn::backend::wgpu::{AutoCompiler, CubeTensor, Wgpu, WgpuResource};
use burn::cubecl::wgpu::WgpuServer;
use burn::nn::{Embedding, EmbeddingConfig, Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::DType;
use logitwise::Sampler;
use logitwise::wgpu30::{Gpu, GpuIds, GpuLogits};

pub const VOCAB_SIZE: usize = 32_000;
const STEPS_TO_A_WAIT: usize = 8;

/// Stands in for a language model. It sees the last token, and its weights are random.
#[derive(Module, Debug)]
pub struct Model {
    embedding: Embedding,
    head: Linear,
}

impl Model {
    pub fn new(device: &Device) -> Self {
        Self {
            embedding: EmbeddingConfig::new(VOCAB_SIZE, 16).init(device),
            head: LinearConfig::new(16, VOCAB_SIZE).init(device),
        }
    }

    pub fn forward(&self, token: Tensor<2, Int>) -> Tensor<3> {
        self.head.forward(self.embedding.forward(token)) * 8.0
    }
}

/// burn's device, and logitwise on the same one.
pub fn open() -> Result<(Device, Gpu)> {
    let (device, setup) = Device::wgpu_options().init_with_setup()?;
    Ok((device, Gpu::from_device(&setup.device, &setup.queue)))
}

pub fn token_tensor(token: u32, device: &Device) -> Tensor<2, Int> {
    Tensor::from_data([[token]], (device, DType::I32))
}

/// Where a tensor lies, once burn has submitted the work that fills it. The place is the tensor's
/// for as long as that lives.
fn place_of(tensor: &CubeTensor) -> Result<WgpuResource> {
    ensure!(tensor.is_contiguous(), "the tensor's values must lie side by side");
    let held = tensor.client.get_resource::<WgpuServer<AutoCompiler>>(tensor.handle.clone())?;
    tensor.client.flush()?;
    Ok(held.resource().clone())
}

/// Goes on from the last token of the prompt until `sampler` has finished.
pub fn generate(model: &Model, device: &Device, gpu: &Gpu, sampler: &mut Sampler) -> Result<()> {
    let token = token_tensor(sampler.prompt().last().copied().unwrap_or(0), device);
    let not_wgpu = |error| anyhow!("the tensor is not on wgpu: {error:?}");
    let ids = place_of(&token.clone().try_into_primitive::<Wgpu>().map_err(not_wgpu)?)?;
    let mut samplers = [sampler];
    let run = gpu.run_ahead(&mut samplers)?;
    loop {
        for _ in 0..STEPS_TO_A_WAIT.min(run.depth()) {
            let logits =
                model.forward(token.clone()).try_into_primitive::<Wgpu>().map_err(not_wgpu)?;
            let row = place_of(&logits)?;
            // The step writes its token where the next pass reads it.
            run.enqueue(
                GpuLogits::new(&row.buffer).offset(row.offset),
                GpuIds::u32(&ids.buffer).offset(ids.offset),
            )?;
        }
        if run.collect_blocking()?[0].last().is_none_or(|step| step.finish_reason.is_some()) {
            return Ok(());
        }
    }
}
