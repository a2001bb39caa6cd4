//! The GPU backend on wgpu 30. Its types work as those of the feature `gpu` do, on the same samplers.

#[allow(clippy::duplicate_mod, reason = "it is compiled once for each version")]
#[cfg_attr(
    feature = "js",
    allow(dead_code, unused_imports, reason = "the npm package uses wgpu 31")
)]
#[path = "gpu/mod.rs"]
mod gpu;

pub use ::wgpu30 as wgpu;
pub use gpu::{Gpu, GpuIds, GpuLogits, GpuStats, RunAhead};

fn submit(queue: &wgpu::Queue, commands: wgpu::CommandBuffer) -> Option<wgpu::SubmissionIndex> {
    Some(queue.submit([commands]))
}
