//! Runs a call's work as one submission, and waits for its one read-back.

use std::pin::Pin;

use futures_channel::oneshot;

use super::jobs::{Group, Work};
use super::layout::STATE_BYTES;
use super::logits::Memory;
use super::resources::{Pass, Resources, Scratch};
use super::{Gpu, Session};
use crate::error::{Code, Error, Result};

#[cfg(not(target_arch = "wasm32"))]
type Fault = Pin<Box<dyn Future<Output = Option<wgpu::Error>> + Send>>;
#[cfg(target_arch = "wasm32")]
type Fault = Pin<Box<dyn Future<Output = Option<wgpu::Error>>>>;

/// Catches the device's errors, which would otherwise panic natively and pass unseen on the web.
fn watch<T>(
    device: &wgpu::Device,
    code: Code,
    faults: &mut Vec<(Code, Fault)>,
    work: impl FnOnce() -> T,
) -> T {
    use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
    let [validation, internal, memory] =
        [Validation, Internal, OutOfMemory].map(|filter| device.push_error_scope(filter));
    let result = work();
    faults.push((Code::GpuFailed, Box::pin(memory.pop())));
    faults.push((Code::GpuFailed, Box::pin(internal.pop())));
    faults.push((code, Box::pin(validation.pop())));
    result
}

/// A submission whose answers are on their way.
pub(super) struct InFlight {
    gpu: Gpu,
    buffer: wgpu::Buffer,
    bytes: u64,
    mapped: oneshot::Receiver<Result<(), wgpu::BufferAsyncError>>,
    faults: Vec<(Code, Fault)>,
    #[cfg_attr(target_arch = "wasm32", expect(dead_code, reason = "browsers need no polling"))]
    pub index: Option<wgpu::SubmissionIndex>,
}

/// The buffers of one call.
struct Buffers {
    source: wgpu::Buffer,
    logits: wgpu::Buffer,
    plan: wgpu::Buffer,
    plans: wgpu::Buffer,
    states: wgpu::Buffer,
    results: wgpu::Buffer,
    read_back: wgpu::Buffer,
    bind_group: wgpu::BindGroup,
    pipelines: Vec<(Pass, wgpu::ComputePipeline)>,
}

fn length(span: &std::ops::Range<u64>) -> u64 {
    span.end - span.start
}

impl Session {
    /// Makes sure that every buffer is large enough, and uploads the plans.
    fn prepare(
        &mut self,
        work: &Work,
        memory: Memory<'_>,
        passes: &[Pass],
        read_back_bytes: u64,
    ) -> Result<Buffers> {
        let Self { device, queue, resources, .. } = self;
        let most =
            |size: fn(&Group) -> usize| work.groups.iter().map(size).max().unwrap_or(0) as u64;
        let mut plans = Vec::with_capacity(work.groups.iter().map(Group::plan_words).sum());
        work.groups.iter().for_each(|group| group.write_plan(&mut plans));
        let upload = |resources: &mut Resources, which, bytes: &[u8]| {
            let buffer =
                resources.scratch(device, which, bytes.len().next_multiple_of(4) as u64)?;
            let (words, odd) = bytes.as_chunks::<4>();
            queue.write_buffer(&buffer, 0, words.as_flattened());
            if let [low, high] = *odd {
                queue.write_buffer(&buffer, 4 * words.len() as u64, &[low, high, 0, 0]);
            }
            Ok::<_, Error>(buffer)
        };
        resources.scratch(device, Scratch::Keys, most(|group| 4 * group.tokens))?;
        resources.scratch(device, Scratch::Candidates, most(|group| 4 * group.tokens))?;
        Ok(Buffers {
            source: match memory {
                Memory::Device(buffer) => buffer.clone(),
                Memory::Host(bytes) => upload(resources, Scratch::Upload, bytes)?,
            },
            plans: upload(resources, Scratch::Plans, bytemuck::cast_slice(&plans))?,
            logits: resources.scratch(
                device,
                Scratch::Logits,
                most(|group| length(&group.span) as usize),
            )?,
            plan: resources.scratch(device, Scratch::Plan, most(|group| 4 * group.plan_words()))?,
            states: resources.scratch(
                device,
                Scratch::States,
                most(|group| STATE_BYTES * group.jobs.len()),
            )?,
            results: resources.scratch(
                device,
                Scratch::Results,
                most(|group| 4 * group.outcomes.len()),
            )?,
            bind_group: resources.bind_group(device)?,
            pipelines: passes
                .iter()
                .map(|&pass| (pass, resources.pipeline(device, pass).clone()))
                .collect(),
            read_back: resources.take_read_back(device, read_back_bytes)?,
        })
    }

    pub(super) fn submit(
        &mut self,
        gpu: &Gpu,
        work: &Work,
        memory: Memory<'_>,
        passes: &[Pass],
    ) -> Result<InFlight> {
        // Penalties have no answer, but only a read-back tells that the device is still there.
        let bytes = 4 * work.read_back_words.max(1) as u64;
        let (device, mut faults) = (self.device.clone(), Vec::new());
        let buffers = watch(&device, Code::GpuFailed, &mut faults, || {
            self.prepare(work, memory, passes, bytes)
        })?;
        let (sender, mapped) = oneshot::channel();
        // All of ours is in order by now, so a validation error is about the caller's buffer.
        let index = watch(&device, Code::InvalidBuffer, &mut faults, || {
            let index = self.queue.submit([encode(&device, work, &buffers)]);
            buffers
                .read_back
                .map_async(wgpu::MapMode::Read, ..bytes, |result| drop(sender.send(result)));
            index
        });
        self.resources.stats.submits += 1;
        self.resources.stats.read_backs += 1;
        self.resources.stats.bytes_read_back += bytes;
        Ok(InFlight { gpu: gpu.clone(), buffer: buffers.read_back, bytes, mapped, faults, index })
    }
}

fn encode(device: &wgpu::Device, work: &Work, buffers: &Buffers) -> wgpu::CommandBuffer {
    let Buffers { source, logits, plan, plans, states, results, read_back, bind_group, pipelines } =
        buffers;
    let mut encoder =
        device.create_command_encoder(&wgpu::CommandEncoderDescriptor { label: Some("logitwise") });
    let mut plan_at = 0;
    for group in &work.groups {
        let (plan_bytes, outcome_bytes) =
            (4 * group.plan_words() as u64, 4 * group.outcomes.len() as u64);
        encoder.copy_buffer_to_buffer(source, group.span.start, logits, 0, length(&group.span));
        encoder.copy_buffer_to_buffer(plans, plan_at, plan, 0, plan_bytes);
        plan_at += plan_bytes;
        if outcome_bytes > 0 {
            encoder.clear_buffer(states, 0, Some((STATE_BYTES * group.jobs.len()) as u64));
            encoder.clear_buffer(results, 0, Some(outcome_bytes));
        }
        let mut compute = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor::default());
        compute.set_bind_group(0, bind_group, &[]);
        for (pass, pipeline) in pipelines {
            let width = match pass {
                Pass::Prepare | Pass::CountBins | Pass::Gather => group.chunks(),
                Pass::ChooseBins | Pass::ChooseToken => 1,
                Pass::PenaliseInPlace => group.edit_chunks().max(1),
            };
            compute.set_pipeline(pipeline);
            compute.dispatch_workgroups(width, group.jobs.len() as u32, 1);
        }
        drop(compute);
        match outcome_bytes {
            0 => encoder.copy_buffer_to_buffer(
                logits,
                0,
                source,
                group.span.start,
                length(&group.span),
            ),
            _ => encoder.copy_buffer_to_buffer(
                results,
                0,
                read_back,
                4 * group.outcomes.start as u64,
                outcome_bytes,
            ),
        }
    }
    for (span, at) in &work.read_backs {
        encoder.copy_buffer_to_buffer(source, span.start, read_back, 4 * *at as u64, length(span));
    }
    encoder.finish()
}

impl InFlight {
    /// The read-back's words. Natively, someone must be polling the device.
    pub async fn answers(self) -> Result<Vec<u32>> {
        let Self { gpu, buffer, bytes, mapped, faults, .. } = self;
        let view = match mapped.await {
            Ok(Ok(())) => buffer.get_mapped_range(..bytes).ok(),
            _ => None,
        };
        let words: Option<Vec<u32>> = view
            .map(|view| view.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect());
        let mut first_fault = None;
        for (code, fault) in faults {
            first_fault = first_fault.or(fault.await.map(|fault| (code, fault)));
        }

        let mut session = gpu.lock();
        let result = match (words, first_fault) {
            _ if session.is_none() => Err(super::released()),
            (Some(words), None) => Ok(words),
            (Some(_), Some((Code::GpuFailed, fault)))
            | (None, Some((_, fault @ wgpu::Error::OutOfMemory { .. }))) => {
                Err(Error::new(Code::GpuFailed, format!("the GPU failed: {fault}")))
            }
            (Some(_), Some((code, fault))) => {
                let message = format!(
                    "buffer cannot be used; it may be destroyed, mapped or another device's: {fault}"
                );
                Err(Error::on(code, "buffer", message))
            }
            (None, _) => Err(Error::new(
                Code::DeviceLost,
                "the GPU device is lost; the sampler can go on with the CPU",
            )),
        };
        match (session.as_mut(), result.as_ref().map_err(Error::code)) {
            (Some(session), Ok(_) | Err(Code::InvalidBuffer)) => {
                buffer.unmap();
                session.resources.return_read_back(buffer);
            }
            // Whatever was being set up may be half made, so none of it is kept.
            (session, _) => {
                buffer.destroy();
                session.into_iter().for_each(|session| session.resources.clear());
            }
        }
        result
    }
}
