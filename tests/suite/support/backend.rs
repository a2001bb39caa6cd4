//! One way to take a step, whether on the CPU or on a GPU.

use logitwise::ndarray::{ArrayView2, ArrayViewMut2};
#[cfg(feature = "gpu")]
use logitwise::{Gpu, GpuLogits, wgpu};
use logitwise::{Logit, Result, Sampler, Step};

pub enum Backend {
    Cpu,
    #[cfg(feature = "gpu")]
    Gpu(Gpu),
}

impl Backend {
    /// Software adapters are slow, so they get fewer random cases.
    pub fn cases(&self, on_cpu: u64, on_gpu: u64) -> u64 {
        if matches!(self, Self::Cpu) { on_cpu } else { on_gpu }
    }

    pub async fn sample<L: Logit>(&self, sampler: &mut Sampler, logits: &[L]) -> Result<Step> {
        match self {
            Self::Cpu => sampler.sample(logits),
            #[cfg(feature = "gpu")]
            Self::Gpu(gpu) => gpu.sample(sampler, GpuLogits::from_slice(logits)).await,
        }
    }

    pub async fn token(&self, sampler: &mut Sampler, logits: &[f32]) -> u32 {
        self.sample(sampler, logits).await.unwrap().token
    }

    pub async fn sample_batch<L: Logit>(
        &self,
        samplers: &mut [Sampler],
        logits: &[L],
    ) -> Result<Vec<Step>> {
        match self {
            Self::Cpu => {
                let width = samplers[0].vocab_size();
                logitwise::sample_batch(
                    samplers,
                    ArrayView2::from_shape((logits.len() / width, width), logits).unwrap(),
                )
            }
            #[cfg(feature = "gpu")]
            Self::Gpu(gpu) => gpu.sample_batch(samplers, GpuLogits::from_slice(logits)).await,
        }
    }

    /// Penalises one row, or shard of a row, for each sampler.
    pub async fn penalise<L: Logit>(
        &self,
        samplers: &[Sampler],
        logits: &mut [L],
        first_token: usize,
    ) {
        let width = logits.len() / samplers.len();
        match self {
            Self::Cpu => {
                let rows = ArrayViewMut2::from_shape((samplers.len(), width), logits).unwrap();
                logitwise::apply_penalties_batch(samplers, rows, Some(first_token)).unwrap();
            }
            #[cfg(feature = "gpu")]
            Self::Gpu(gpu) => {
                let buffer = upload(gpu, bytemuck::cast_slice(logits));
                let rows = GpuLogits::new(&buffer).dtype(L::DTYPE).shard(first_token, width);
                gpu.apply_penalties_batch(samplers, rows).await.unwrap();
                let bytes: &mut [u8] = bytemuck::cast_slice_mut(logits);
                bytes.copy_from_slice(&download(gpu, &buffer).await[..bytes.len()]);
            }
        }
    }

    /// The same kind of backend, on a device of its own.
    pub async fn another(&self) -> Self {
        match self {
            Self::Cpu => Self::Cpu,
            #[cfg(feature = "gpu")]
            Self::Gpu(_) => Self::Gpu(new_gpu().await),
        }
    }
}

#[cfg(feature = "gpu")]
pub async fn new_gpu() -> Gpu {
    Gpu::new().await.expect("the GPU tests need an adapter; a software one will do")
}

/// Compiling the shaders takes a while, so most tests share a device.
#[cfg(feature = "gpu")]
pub async fn shared_gpu() -> Gpu {
    #[cfg(not(target_arch = "wasm32"))]
    {
        static GPU: std::sync::OnceLock<Gpu> = std::sync::OnceLock::new();
        GPU.get_or_init(|| pollster::block_on(new_gpu())).clone()
    }
    #[cfg(target_arch = "wasm32")]
    {
        thread_local!(static GPU: std::cell::RefCell<Option<Gpu>> = const { std::cell::RefCell::new(None) });
        if GPU.with_borrow(Option::is_none) {
            GPU.set(Some(new_gpu().await));
        }
        GPU.with_borrow(|gpu| gpu.clone().unwrap())
    }
}

#[cfg(feature = "gpu")]
pub fn buffer(gpu: &Gpu, size: usize, usage: wgpu::BufferUsages) -> wgpu::Buffer {
    let size = size.next_multiple_of(4) as u64;
    gpu.device().create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    })
}

#[cfg(feature = "gpu")]
pub fn upload(gpu: &Gpu, bytes: &[u8]) -> wgpu::Buffer {
    upload_with(gpu, bytes, wgpu::BufferUsages::empty())
}

/// A buffer that is bound where it is, as a model's output would be.
#[cfg(feature = "gpu")]
pub fn storage<T: bytemuck::Pod>(gpu: &Gpu, values: &[T]) -> wgpu::Buffer {
    upload_with(gpu, bytemuck::cast_slice(values), wgpu::BufferUsages::STORAGE)
}

#[cfg(feature = "gpu")]
fn upload_with(gpu: &Gpu, bytes: &[u8], usage: wgpu::BufferUsages) -> wgpu::Buffer {
    let copying = wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST;
    let buffer = buffer(gpu, bytes.len(), usage | copying);
    let mut padded = bytes.to_vec();
    padded.resize(buffer.size() as usize, 0);
    gpu.queue().write_buffer(&buffer, 0, &padded);
    buffer
}

#[cfg(feature = "gpu")]
pub async fn download(gpu: &Gpu, source: &wgpu::Buffer) -> Vec<u8> {
    let copy = buffer(
        gpu,
        source.size() as usize,
        wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST,
    );
    let mut encoder = gpu.device().create_command_encoder(&Default::default());
    encoder.copy_buffer_to_buffer(source, 0, &copy, 0, source.size());
    gpu.queue().submit([encoder.finish()]);
    let (sender, mapped) = futures_channel::oneshot::channel();
    copy.map_async(wgpu::MapMode::Read, .., |result| sender.send(result).unwrap());
    #[cfg(not(target_arch = "wasm32"))]
    gpu.device().poll(wgpu::PollType::wait_indefinitely()).unwrap();
    mapped.await.unwrap().unwrap();
    let bytes = copy.get_mapped_range(..).unwrap().to_vec();
    copy.destroy();
    bytes
}

#[cfg(feature = "gpu")]
pub async fn download_words(gpu: &Gpu, source: &wgpu::Buffer) -> Vec<u32> {
    download(gpu, source).await.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}
