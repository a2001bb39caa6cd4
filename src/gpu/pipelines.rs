//! The compiled shaders, each made when it is first needed.

use super::layout::{self, Mode, Pass};
use super::{Meter, wgpu};
use crate::kernels::Dtype;

#[derive(Default)]
pub(super) struct Pipelines {
    module: Option<wgpu::ShaderModule>,
    /// The bind group layouts, indexed by mode.
    layouts: [Option<wgpu::BindGroupLayout>; 2],
    /// The pipelines, indexed by pass.
    compiled: [Option<wgpu::ComputePipeline>; Pass::ALL.len()],
    /// The one pass that reads every logit is worth compiling again, without the 16-bit formats.
    find_f32_maxima: Option<wgpu::ComputePipeline>,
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
        dtype: Dtype,
        meter: &Meter,
    ) -> wgpu::ComputePipeline {
        let is_only_f32 = matches!((pass, dtype), (Pass::FindMaxima, Dtype::F32));
        if let Some(pipeline) = self.slot(pass, is_only_f32) {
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
                constants: if is_only_f32 { &[("IS_ONLY_F32", 1.0)] } else { &[] },
            },
            cache: None,
        });
        self.slot(pass, is_only_f32).insert(pipeline).clone()
    }

    fn slot(&mut self, pass: Pass, is_only_f32: bool) -> &mut Option<wgpu::ComputePipeline> {
        if is_only_f32 { &mut self.find_f32_maxima } else { &mut self.compiled[pass as usize] }
    }
}
