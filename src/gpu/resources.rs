//! The pipelines and buffers that we own: made when first needed, then reused.

use wgpu::BufferUsages as Usage;

use super::GpuStats;
use super::layout;
use crate::error::{Code, Error, Result};

/// The shaders' entry points.
#[derive(Clone, Copy)]
pub(super) enum Pass {
    Prepare,
    CountBins,
    ChooseBins,
    Gather,
    ChooseToken,
    PenaliseInPlace,
}

const ENTRY_POINTS: [&str; 6] =
    ["prepare", "count_bins", "choose_bins", "gather", "choose_token", "penalise_in_place"];

#[derive(Clone, Copy)]
pub(super) enum Scratch {
    Logits,
    Plan,
    Keys,
    Candidates,
    States,
    Results,
    /// The plans of all groups, each copied to `Plan` in its turn.
    Plans,
    /// Stands in for the caller's buffer when the logits are in host memory.
    Upload,
}

/// By binding, as in `bindings.wgsl`.
const BINDINGS: [Scratch; 7] = [
    Scratch::Logits,
    Scratch::Plan,
    Scratch::Plan,
    Scratch::Keys,
    Scratch::Candidates,
    Scratch::States,
    Scratch::Results,
];

struct Shaders {
    module: wgpu::ShaderModule,
    bindings: wgpu::BindGroupLayout,
    layout: wgpu::PipelineLayout,
}

#[derive(Default)]
pub(super) struct Resources {
    shaders: Option<Shaders>,
    pipelines: [Option<wgpu::ComputePipeline>; ENTRY_POINTS.len()],
    scratch: [Option<wgpu::Buffer>; Scratch::Upload as usize + 1],
    bind_group: Option<wgpu::BindGroup>,
    /// One for each call that has been in flight at the same time.
    idle_read_backs: Vec<wgpu::Buffer>,
    pub stats: GpuStats,
}

impl Shaders {
    fn new(device: &wgpu::Device) -> Self {
        let source = wgpu::ShaderSource::Wgsl(layout::source().into());
        let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label: Some("logitwise"),
            source,
        });
        let entries: [_; BINDINGS.len()] =
            std::array::from_fn(|binding| wgpu::BindGroupLayoutEntry {
                binding: binding as u32,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer {
                    ty: wgpu::BufferBindingType::Storage {
                        read_only: matches!(BINDINGS[binding], Scratch::Plan),
                    },
                    has_dynamic_offset: false,
                    min_binding_size: None,
                },
                count: None,
            });
        let bindings = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label: None,
            entries: &entries,
        });
        let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &[Some(&bindings)],
            ..Default::default()
        });
        Self { module, bindings, layout }
    }
}

impl Resources {
    pub fn pipeline(&mut self, device: &wgpu::Device, pass: Pass) -> &wgpu::ComputePipeline {
        let shaders = self.shaders.get_or_insert_with(|| Shaders::new(device));
        self.pipelines[pass as usize].get_or_insert_with(|| {
            self.stats.pipelines_created += 1;
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(ENTRY_POINTS[pass as usize]),
                layout: Some(&shaders.layout),
                module: &shaders.module,
                entry_point: Some(ENTRY_POINTS[pass as usize]),
                // The shaders clear what they use, with all threads at once.
                compilation_options: wgpu::PipelineCompilationOptions {
                    zero_initialize_workgroup_memory: false,
                    ..Default::default()
                },
                cache: None,
            })
        })
    }

    /// Sizes are rounded up, so that a growing history seldom needs a new buffer.
    fn create(&mut self, device: &wgpu::Device, bytes: u64, usage: Usage) -> Result<wgpu::Buffer> {
        const SMALLEST: u64 = 256 << 10;
        let limits = device.limits();
        let mut most = limits.max_buffer_size;
        if usage.contains(Usage::STORAGE) {
            most = most.min(limits.max_storage_buffer_binding_size);
        }
        if bytes > most {
            let message = format!(
                "the call needs a GPU buffer of {bytes} bytes; the device's limit is {most}"
            );
            return Err(Error::new(Code::LimitExceeded, message));
        }
        let size = bytes
            .max(SMALLEST)
            .next_multiple_of(bytes.next_power_of_two().div_ceil(4).max(4))
            .min(most / 4 * 4);
        self.stats.buffers_created += 1;
        Ok(device.create_buffer(&wgpu::BufferDescriptor {
            label: Some("logitwise"),
            size,
            usage,
            mapped_at_creation: false,
        }))
    }

    /// The scratch buffer, grown to `bytes` if need be.
    pub fn scratch(
        &mut self,
        device: &wgpu::Device,
        which: Scratch,
        bytes: u64,
    ) -> Result<wgpu::Buffer> {
        if let Some(buffer) =
            self.scratch[which as usize].as_ref().filter(|buffer| buffer.size() >= bytes)
        {
            return Ok(buffer.clone());
        }
        let is_bound = !matches!(which, Scratch::Plans | Scratch::Upload);
        let usage = Usage::COPY_SRC
            | Usage::COPY_DST
            | if is_bound { Usage::STORAGE } else { Usage::empty() };
        let buffer = self.create(device, bytes, usage)?;
        // Work that was submitted already keeps the memory until it is done.
        self.scratch[which as usize].replace(buffer.clone()).inspect(|old| old.destroy());
        self.bind_group.take_if(|_| is_bound);
        Ok(buffer)
    }

    pub fn bind_group(&mut self, device: &wgpu::Device) -> Result<wgpu::BindGroup> {
        if let Some(bind_group) = &self.bind_group {
            return Ok(bind_group.clone());
        }
        let buffers = BINDINGS
            .iter()
            .map(|&which| self.scratch(device, which, 0))
            .collect::<Result<Vec<_>>>()?;
        let entry = |(binding, buffer)| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::Buffer::as_entire_binding(buffer),
        };
        let entries: Vec<_> = (0..).zip(&buffers).map(entry).collect();
        let layout = &self.shaders.get_or_insert_with(|| Shaders::new(device)).bindings;
        let bind_group = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout,
            entries: &entries,
        });
        Ok(self.bind_group.insert(bind_group).clone())
    }

    pub fn take_read_back(&mut self, device: &wgpu::Device, bytes: u64) -> Result<wgpu::Buffer> {
        match self.idle_read_backs.iter().position(|buffer| buffer.size() >= bytes) {
            Some(index) => Ok(self.idle_read_backs.swap_remove(index)),
            None => {
                self.idle_read_backs.pop().inspect(|small| small.destroy());
                self.create(device, bytes, Usage::MAP_READ | Usage::COPY_DST)
            }
        }
    }

    pub fn return_read_back(&mut self, buffer: wgpu::Buffer) {
        self.idle_read_backs.push(buffer);
    }

    /// Frees everything, and keeps only the counts.
    pub fn clear(&mut self) {
        self.scratch.iter().flatten().chain(&self.idle_read_backs).for_each(wgpu::Buffer::destroy);
        *self = Self { stats: self.stats, ..Self::default() };
    }
}
