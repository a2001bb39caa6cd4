//! Sampling on the GPU against reading the rows back and sampling on the CPU, on any adapter.
//! `cargo bench --features gpu --bench gpu -- agreement` compares 10,000 draws with the CPU's.

mod support;

use logitwise::ndarray::ArrayView2;
use logitwise::wgpu::util::DeviceExt;
use logitwise::{Gpu, Sampler, sample_batch, wgpu};
use serde_json::json;
use support::*;

fn upload(gpu: &Gpu, rows: &[Vec<f32>], batch: usize) -> wgpu::Buffer {
    let logits: Vec<f32> = rows.iter().cycle().take(batch).flatten().copied().collect();
    let descriptor = wgpu::util::BufferInitDescriptor {
        label: None,
        contents: bytemuck::cast_slice(&logits),
        usage: wgpu::BufferUsages::COPY_SRC,
    };
    gpu.device().create_buffer_init(&descriptor)
}

/// The best that a caller could do without the GPU backend: a reused buffer, sampled where it is mapped.
fn read_back_and_sample(
    gpu: &Gpu,
    logits: &wgpu::Buffer,
    staging: &wgpu::Buffer,
    samplers: &mut [Sampler],
) {
    let mut encoder = gpu.device().create_command_encoder(&Default::default());
    encoder.copy_buffer_to_buffer(logits, 0, staging, 0, logits.size());
    gpu.queue().submit([encoder.finish()]);
    staging.map_async(wgpu::MapMode::Read, .., Result::unwrap);
    gpu.device().poll(wgpu::PollType::wait_indefinitely()).unwrap();
    let bytes = staging.get_mapped_range(..).unwrap();
    let shape = (samplers.len(), samplers[0].vocab_size());
    sample_batch(
        samplers,
        ArrayView2::<f32>::from_shape(shape, bytemuck::cast_slice(&bytes)).unwrap(),
    )
    .unwrap();
    drop(bytes);
    staging.unmap();
}

fn speed_table(gpu: &Gpu) {
    if !section(
        "Speed: µs a chat step with penalties",
        &["Batch", "On the GPU", "Read back, on the CPU", "GPU's gain"],
    ) {
        return;
    }
    let rows = rows(WIDE);
    for batch in [1, 32, 256] {
        let logits = upload(gpu, &rows, batch);
        let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
        let staging = gpu.device().create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: logits.size(),
            usage,
            mapped_at_creation: false,
        });
        let mut samplers =
            vec![sampler(&penalised(&workloads()[1].1), WIDE, &history(&rows, 1024)); batch];
        let on_gpu =
            median((0..15).map(|_| {
                microseconds(|| gpu.sample_batch_blocking(&mut samplers, &logits).unwrap())
            }));
        let on_cpu =
            median((0..15).map(|_| {
                microseconds(|| read_back_and_sample(gpu, &logits, &staging, &mut samplers))
            }));
        println!("| {batch} | {on_gpu:.0} | {on_cpu:.0} | {:.2} |", on_cpu / on_gpu);
    }
}

fn agreement_table(gpu: &Gpu) {
    if !section("Agreement with the CPU", &["Workload", "Draws", "Tokens that differ"]) {
        return;
    }
    let (rows, batch, steps) = (rows(RECORDED), 100, 20);
    let logits = upload(gpu, &rows, batch);
    for (name, request) in workloads() {
        // Half of the rows are hotter, so that draws reach far into the tail.
        let request = |row: usize| {
            harder(
                &request,
                &if row.is_multiple_of(2) { json!({}) } else { json!({ "temperature": 1.5 }) },
            )
        };
        let mut samplers: Vec<Sampler> = (0..batch)
            .map(|row| sampler(&request(row), RECORDED, &[]).fork_choice(row as u32).unwrap())
            .collect();
        let mut differing = 0;
        for _ in 0..steps {
            let expected: Vec<_> = samplers
                .iter()
                .zip(rows.iter().cycle())
                .map(|(sampler, row)| sampler.fork().sample(row).unwrap())
                .collect();
            let found = gpu.sample_batch_blocking(&mut samplers, &logits).unwrap();
            differing +=
                found.iter().zip(&expected).filter(|(found, expected)| found != expected).count();
        }
        println!("| {name} | {} | {differing} |", batch * steps);
        assert_eq!(differing, 0);
    }
}

fn main() -> logitwise::Result<()> {
    let gpu = Gpu::new_blocking()?;
    let adapter = gpu.device().adapter_info();
    println!("\n## {} ({}, {})", adapter.name, adapter.backend, adapter.driver_info);
    if adapter.device_type == wgpu::DeviceType::Cpu {
        println!("\nThis is a software adapter: its times say nothing about a GPU.");
    }
    speed_table(&gpu);
    agreement_table(&gpu);
    Ok(())
}
