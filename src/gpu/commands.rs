//! The second stage: commands as plain data, which go into our encoder or the caller's.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use super::memory::Lease;
use super::{Meter, wgpu};

/// Bytes of a buffer.
#[derive(Clone)]
pub(super) struct Region {
    pub buffer: wgpu::Buffer,
    pub bytes: Range<u64>,
}

impl Region {
    pub fn new(buffer: &wgpu::Buffer, bytes: Range<u64>) -> Self {
        Self { buffer: buffer.clone(), bytes }
    }

    pub fn whole(buffer: &wgpu::Buffer) -> Self {
        Self::new(buffer, 0..buffer.size())
    }

    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

pub(super) struct Dispatch {
    pub pipeline: wgpu::ComputePipeline,
    pub workgroups: [u32; 2],
}

enum Command {
    Copy { from: Region, to: wgpu::Buffer, at: u64 },
    Clear(Region),
    Compute { layout: wgpu::BindGroupLayout, bindings: Vec<(u32, Region)>, passes: Vec<Dispatch> },
}

#[derive(Default)]
pub(super) struct Commands {
    list: Vec<Command>,
    /// Buffers that no other step may use until the commands have been submitted.
    leases: Vec<Arc<Lease>>,
}

impl Commands {
    /// Keeps the lease for as long as the commands live.
    pub fn hold(&mut self, lease: Arc<Lease>) -> wgpu::Buffer {
        wgpu::Buffer::clone(self.leases.push_mut(lease))
    }

    pub fn copy(&mut self, from: Region, to: &wgpu::Buffer, at: u64) {
        self.list.push(Command::Copy { from, to: to.clone(), at });
    }

    pub fn clear(&mut self, region: Region) {
        self.list.push(Command::Clear(region));
    }

    pub fn compute(
        &mut self,
        layout: wgpu::BindGroupLayout,
        bindings: Vec<(u32, Region)>,
        passes: Vec<Dispatch>,
    ) {
        self.list.push(Command::Compute { layout, bindings, passes });
    }

    pub fn encode(&self, device: &wgpu::Device, encoder: &mut wgpu::CommandEncoder) {
        for command in &self.list {
            match command {
                Command::Copy { from, to, at } => {
                    let Region { buffer, bytes } = from;
                    encoder.copy_buffer_to_buffer(buffer, bytes.start, to, *at, from.size());
                }
                Command::Clear(region) => {
                    encoder.clear_buffer(&region.buffer, region.bytes.start, Some(region.size()));
                }
                Command::Compute { layout, bindings, passes } => {
                    let mut compute = encoder.begin_compute_pass(&Default::default());
                    compute.set_bind_group(0, &bind_group(device, layout, bindings), &[]);
                    for Dispatch { pipeline, workgroups: [x, y] } in passes {
                        compute.set_pipeline(pipeline);
                        compute.dispatch_workgroups(*x, *y, 1);
                    }
                }
            }
        }
    }

    /// Encodes the commands into a command buffer of their own.
    pub fn finish(&self, device: &wgpu::Device) -> wgpu::CommandBuffer {
        let descriptor = wgpu::CommandEncoderDescriptor { label: Some("logitwise") };
        let mut encoder = device.create_command_encoder(&descriptor);
        self.encode(device, &mut encoder);
        encoder.finish()
    }

    pub fn count(&self, meter: &Meter) {
        meter.count(|stats| {
            for command in &self.list {
                match command {
                    Command::Copy { from, .. } => stats.bytes_copied += from.size(),
                    Command::Clear(_) => {}
                    Command::Compute { passes, .. } => stats.dispatches += passes.len() as u64,
                }
            }
        });
    }

    /// Keeps the buffers out of the pool for good, since the caller may still submit the commands.
    pub fn abandon(&self) {
        self.leases.iter().for_each(|lease| lease.abandon());
    }
}

fn bind_group(
    device: &wgpu::Device,
    layout: &wgpu::BindGroupLayout,
    bindings: &[(u32, Region)],
) -> wgpu::BindGroup {
    let entries: Vec<_> = bindings
        .iter()
        .map(|(binding, region)| wgpu::BindGroupEntry {
            binding: *binding,
            resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer: &region.buffer,
                offset: region.bytes.start,
                size: NonZeroU64::new(region.size()),
            }),
        })
        .collect();
    device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
}
