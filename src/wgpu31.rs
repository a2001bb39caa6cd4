//! The GPU backend on wgpu 31. `gpu/` is compiled once for each version, with what differs here.

#[path = "gpu/mod.rs"]
pub(crate) mod gpu;

pub use ::wgpu;
pub use gpu::{Gpu, GpuIds, GpuLogits, GpuStats, RunAhead};

fn submit(queue: &wgpu::Queue, commands: wgpu::CommandBuffer) -> Option<wgpu::SubmissionIndex> {
    queue.submit([commands])
}
