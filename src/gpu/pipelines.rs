//! The compiled shaders, each made when it is first needed.

use super::Meter;
use super::layout::{self, Mode, Pass};

#[derive(Default)]
pub(super) struct Pipelines {
    module: Option<wgpu::ShaderModule>,
    /// By mode.
    layouts: [Option<wgpu::BindGroupLayout>; 2],
    /// By pass.
    compiled: [Option<wgpu::ComputePipeline>; Pass::ALL.len()],
}

impl Pipelines {
    pub fn layout(&mut self, device: &wgpu::Device, mode: Mode) -> wgpu::BindGroupLayout {
        let entry = |&binding: &layout::Binding| wgpu::BindGroupLayoutEntry {
            binding: binding as u32,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: wgpu::BufferBindingType::Storage { read_only: binding.is_read_only() },
                has_dynamic_offset: false,
                min_binding_size: None,
            },
            count: None,
        };
        let make = || {
            let entries: Vec<_> = mode.bindings().iter().map(entry).collect();
            let descriptor = wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries };
            device.create_bind_group_layout(&descriptor)
        };
        self.layouts[mode as usize].get_or_insert_with(make).clone()
    }

    pub fn get(
        &mut self,
        device: &wgpu::Device,
        pass: Pass,
        meter: &Meter,
    ) -> wgpu::ComputePipeline {
        if let Some(pipeline) = &self.compiled[pass as usize] {
            return pipeline.clone();
        }
        let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &[Some(&self.layout(device, pass.mode()))],
            ..Default::default()
        });
        let module = self.module.get_or_insert_with(|| {
            device.create_shader_module(wgpu::ShaderModuleDescriptor {
                label: Some("logitwise"),
                source: wgpu::ShaderSource::Wgsl(layout::source().into()),
            })
        });
        meter.count(|stats| stats.pipelines_created += 1);
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(pass.entry_point()),
            layout: Some(&layout),
            module,
            entry_point: Some(pass.entry_point()),
            // The shaders clear what they use, with all threads at once.
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        self.compiled[pass as usize].insert(pipeline).clone()
    }
}
