//! The GPU backend on any adapter: a step's work, its speed against reading the rows back, and its
//! agreement with the CPU. `cargo bench --features gpu --bench gpu -- work` runs one of them.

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
        usage: wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC,
    };
    gpu.device().create_buffer_init(&descriptor)
}

/// The least that any step must do: each thread reads 32 logits as vectors, and writes the largest.
const BARE_PASS: &str = "
    @group(0) @binding(0) var<storage, read> logits: array<vec4f>;
    @group(0) @binding(1) var<storage, read_write> maxima: array<f32>;

    @compute @workgroup_size(128)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < arrayLength(&maxima) {
            var highest = logits[8u * id.x];
            for (var quad = 1u; quad < 8u; quad++) {
                highest = max(highest, logits[8u * id.x + quad]);
            }
            maxima[id.x] = max(max(highest.x, highest.y), max(highest.z, highest.w));
        }
    }";

struct BarePass {
    pipeline: wgpu::ComputePipeline,
    maxima: wgpu::Buffer,
}

impl BarePass {
    const BLOCKS: u32 = WIDE as u32 / 32;

    fn new(device: &wgpu::Device) -> Self {
        let source = wgpu::ShaderSource::Wgsl(BARE_PASS.into());
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device
                .create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let maxima = device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 4 * u64::from(Self::BLOCKS),
            usage: wgpu::BufferUsages::STORAGE,
            mapped_at_creation: false,
        });
        Self { pipeline, maxima }
    }

    /// Submits the pass `times` times, and waits once.
    fn run(&self, gpu: &Gpu, logits: &wgpu::Buffer, times: usize) {
        let entries = [(0, logits), (1, &self.maxima)].map(|(binding, buffer)| {
            wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() }
        });
        let layout = &self.pipeline.get_bind_group_layout(0);
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
        let bind_group = gpu.device().create_bind_group(&descriptor);
        for _ in 0..times {
            let mut encoder = gpu.device().create_command_encoder(&Default::default());
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&self.pipeline);
            pass.set_bind_group(0, &bind_group, &[]);
            pass.dispatch_workgroups(Self::BLOCKS.div_ceil(128), 1, 1);
            drop(pass);
            gpu.queue().submit([encoder.finish()]);
        }
        gpu.device().poll(wgpu::PollType::wait_indefinitely()).unwrap();
    }
}

/// The times of `step` and `bare`, taken in turns: the median for each row, and the mean over rows.
fn in_turns(
    buffers: &[wgpu::Buffer],
    repeats: usize,
    mut step: impl FnMut(&wgpu::Buffer) -> f64,
    mut bare: impl FnMut(&wgpu::Buffer),
) -> (f64, f64) {
    let (mut steps, mut bares) = (0.0, 0.0);
    for row in buffers {
        let times: Vec<_> = (0..repeats).map(|_| (step(row), microseconds(|| bare(row)))).collect();
        steps += median(times.iter().map(|time| time.0)) / buffers.len() as f64;
        bares += median(times.iter().map(|time| time.1)) / buffers.len() as f64;
    }
    (steps, bares)
}

fn work_table(gpu: &Gpu) {
    const AHEAD: usize = 16;
    let columns = [
        "Step",
        "Dispatches",
        "Bare passes, waiting for each",
        "Bare passes, 16 to a wait",
        "µs a bare pass",
    ];
    if !section("Work of a step with penalties", &columns) {
        return;
    }
    let (rows, bare) = (rows(WIDE), BarePass::new(gpu.device()));
    let buffers: Vec<_> = rows.chunks(1).map(|row| upload(gpu, row, 1)).collect();
    let repeats = (240 / rows.len()).max(5);
    let hot = ("nucleus at temperature 1.5", json!({ "top_p": 0.95, "temperature": 1.5 }));
    for (name, request) in workloads().into_iter().chain([hot]) {
        let sampler = sampler(&penalised(&request), WIDE, &history(&rows, 1024));
        let before = gpu.stats().dispatches;
        gpu.sample_blocking(&mut sampler.fork(), &buffers[0]).unwrap();
        let dispatches = gpu.stats().dispatches - before;

        let alone = |row: &wgpu::Buffer| {
            let mut sampler = sampler.fork();
            microseconds(|| gpu.sample_blocking(&mut sampler, row).unwrap())
        };
        let ahead = |row: &wgpu::Buffer| {
            let mut samplers = [sampler.fork()];
            let run = gpu.run_ahead(&mut samplers).unwrap();
            let steps = || {
                (0..AHEAD).for_each(|_| run.enqueue(row, None).unwrap());
                run.collect_blocking().unwrap()
            };
            // The first steps make the run's buffers.
            steps();
            microseconds(steps)
        };
        let alone = in_turns(&buffers, repeats, alone, |row| bare.run(gpu, row, 1));
        let ahead = in_turns(&buffers, repeats / 4, ahead, |row| bare.run(gpu, row, AHEAD));
        let (ratios, bare_time) = ([alone.0 / alone.1, ahead.0 / ahead.1], ahead.1 / AHEAD as f64);
        println!(
            "| {name} | {dispatches} | {:.1} | {:.1} | {bare_time:.0} |",
            ratios[0], ratios[1]
        );
    }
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

/// The process's resident memory, which on a software adapter includes the device's. Linux only.
fn resident_megabytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<f64>().ok()? / 1024.0)
}

fn memory_table(gpu: &Gpu) {
    const STEPS: usize = 20;
    if !section("Memory in runs of 20 steps that open and close", &["Steps", "Resident MB"]) {
        return;
    }
    let (rows, chat) = (rows(2048), penalised(&workloads()[1].1));
    let logits = upload(gpu, &rows, 1);
    let requests = [chat.clone(), with(&chat, json!({ "no_repeat_ngram_size": 3 }))];
    for index in 1..=100_000 / STEPS {
        let mut samplers = [sampler(&requests[index % 2], 2048, &[])];
        let run = gpu.run_ahead_guessing(&mut samplers).unwrap();
        (0..STEPS - 2).for_each(|_| run.enqueue(&logits, None).unwrap());
        run.collect_blocking().unwrap();
        // These are dropped with the run.
        (0..2).for_each(|_| run.enqueue(&logits, None).unwrap());
        if (index * STEPS).is_multiple_of(20_000) {
            println!("| {} | {:.0} |", index * STEPS, resident_megabytes().unwrap_or(f64::NAN));
        }
    }
}

fn main() -> logitwise::Result<()> {
    let gpu = Gpu::new_blocking()?;
    let adapter = gpu.device().adapter_info();
    println!("\n## {} ({}, {})", adapter.name, adapter.backend, adapter.driver_info);
    if adapter.device_type == wgpu::DeviceType::Cpu {
        println!("\nThis is a software adapter: its times say nothing about a GPU.");
    }
    work_table(&gpu);
    speed_table(&gpu);
    agreement_table(&gpu);
    memory_table(&gpu);
    Ok(())
}
