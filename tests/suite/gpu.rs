//! What only a GPU has: buffers, offsets, faults, and counts of its work.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use logitwise::half::{bf16, f16};
use logitwise::wgpu::{self, BufferUsages};
use logitwise::{Code, Constraint, Dtype, Gpu, GpuLogits, Logit, Result, Sampler, SamplerOptions};

use crate::support::backend::{buffer, download, new_gpu, shared_gpu, storage, upload};
use crate::support::inputs::{self, below, seeds};
use crate::support::{assert_fails, json, params, sampler, sampler_after, spelled};

fn chat(vocab_size: usize) -> Sampler {
    let request = json!({ "seed": 4, "temperature": 1.3, "top_k": 40, "top_p": 0.95, "repetition_penalty": 1.3 });
    sampler_after(request, vocab_size, &[0, 1, 2], &[])
}

async_test!(rows_may_start_at_any_element_and_have_gaps, async {
    let (gpu, width, stride, offset) = (shared_gpu().await, 1001, 1004, 3);
    let mut halves = vec![f16::NAN; offset + 3 * stride];
    for (row, real) in halves[offset..].chunks_mut(stride).zip(inputs::real_rows()) {
        row[..width].iter_mut().zip(real).for_each(|(half, logit)| *half = f16::from_f32(logit));
    }
    let buffer = upload(&gpu, bytemuck::cast_slice(&halves));
    let logits =
        GpuLogits::new(&buffer).dtype(Dtype::F16).offset(2 * offset as u64).row_stride(stride);
    // The middle row is read back for the CPU.
    let mut samplers = [
        chat(width),
        sampler_after(
            json!({ "seed": 1, "typical_p": 0.9, "presence_penalty": 1 }),
            width,
            &[],
            &[0],
        ),
        chat(width),
    ];
    let mut twins = samplers.clone();
    let expected: Vec<_> = twins
        .iter_mut()
        .zip(halves[offset..].chunks(stride))
        .map(|(twin, row)| twin.sample(&row[..width]).unwrap())
        .collect();
    assert_eq!(gpu.sample_batch(&mut samplers, logits).await.unwrap(), expected);

    gpu.apply_penalties_batch(&samplers, logits).await.unwrap();
    twins
        .iter()
        .zip(halves[offset..].chunks_mut(stride))
        .for_each(|(twin, row)| twin.apply_penalties(&mut row[..width]).unwrap());
    assert!(download(&gpu, &buffer).await.starts_with(bytemuck::cast_slice(&halves)));
    let expected = twins[0].sample_penalized(&halves[offset..][..width]).unwrap();
    assert_eq!(gpu.sample(&mut samplers[0], logits.penalized()).await.unwrap(), expected);
});

/// Samples and penalises random rows where they lie, with NaN all around them.
async fn check_in_place<L: Logit + bytemuck::Pod>(gpu: &Gpu, seed: u64, narrow: fn(f32) -> L) {
    let rng = &mut Rng::with_seed(seed);
    let (width, batch) = (inputs::length(rng), 1 + below(rng, 3));
    let (offset, stride) = (inputs::pick(rng, &[0, 1, 2, 3, 7, 129]), width + below(rng, 4));
    let mut values = vec![narrow(f32::NAN); offset + (batch - 1) * stride + width];
    let (mut samplers, mut expected) = (Vec::new(), Vec::new());
    for row in values[offset..].chunks_mut(stride) {
        let within = |x: f32| if x.is_finite() { x.clamp(-6e4, 6e4) } else { x };
        row.iter_mut().zip(inputs::row(rng, width)).for_each(|(to, x)| *to = narrow(within(x)));
        let (prompt, output) = (inputs::ids(rng, 9, width), inputs::ids(rng, 9, width));
        let sampler = sampler_after(inputs::request(rng, width, false), width, &prompt, &output);
        expected.push(sampler.fork().sample(&row[..width]).map_err(|error| error.code()));
        samplers.push(sampler);
    }
    let buffer = storage(gpu, &values);
    let start = (offset * size_of::<L>()) as u64;
    let logits = GpuLogits::new(&buffer).dtype(L::DTYPE).offset(start).row_stride(stride);
    let found = gpu.sample_batch(&mut samplers.clone(), logits).await.map_err(|error| error.code());
    assert_eq!(found, expected.into_iter().collect(), "seed {seed}");

    gpu.apply_penalties_batch(&samplers, logits).await.unwrap();
    for (sampler, row) in samplers.iter().zip(values[offset..].chunks_mut(stride)) {
        sampler.apply_penalties(&mut row[..width]).unwrap();
    }
    assert!(download(gpu, &buffer).await.starts_with(bytemuck::cast_slice(&values)), "seed {seed}");
}

async_test!(a_storage_buffer_is_used_in_place_whatever_its_offset_and_size, async {
    let gpu = shared_gpu().await;
    for seed in seeds(90) {
        match seed % 3 {
            0 => check_in_place(&gpu, seed, |logit| logit).await,
            1 => check_in_place(&gpu, seed, f16::from_f32).await,
            _ => check_in_place(&gpu, seed, bf16::from_f32).await,
        }
    }
    // The last logit lies in no whole vector.
    let ragged = storage(&gpu, &[0.0, 1.0, 2.0, 3.0, f32::NAN]);
    assert_fails(gpu.sample(&mut chat(5), &ragged).await, Code::InvalidLogit, "4");
});

async_test!(the_limits_of_compatibility_mode_are_enough, async {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let adapter = instance.request_adapter(&Default::default()).await.unwrap();
    let required_limits = wgpu::Limits {
        max_compute_invocations_per_workgroup: 128,
        max_compute_workgroup_size_x: 128,
        max_compute_workgroup_size_y: 128,
        ..Default::default()
    };
    let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    let (device, queue) = adapter.request_device(&descriptor).await.unwrap();
    let (gpu, row) = (Gpu::from_device(&device, &queue), &inputs::real_rows()[0]);
    let step = gpu.sample(&mut chat(row.len()), &storage(&gpu, row)).await.unwrap();
    assert_eq!((step, gpu.stats().dispatches), (chat(row.len()).sample(row).unwrap(), 3));
});

#[derive(Clone)]
struct CountsMasks(Arc<AtomicUsize>);

impl Constraint for CountsMasks {
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<()> {
        self.0.fetch_add(1, Ordering::Relaxed);
        mask.fill(0b10);
        Ok(())
    }
    fn is_complete(&mut self) -> Result<bool> {
        Ok(false)
    }
    fn accept(&mut self, _: u32) -> Result<bool> {
        Ok(true)
    }
    fn rollback(&mut self, _: usize) -> Result<()> {
        Ok(())
    }
    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }
}

async_test!(a_mask_is_computed_once_whether_or_not_the_row_is_read_back, async {
    let gpu = shared_gpu().await;
    for typical_p in [1.0, 0.9] {
        let masks = CountsMasks(Arc::default());
        let request = params(json!({ "eos_token_id": 0, "typical_p": typical_p }));
        let options = SamplerOptions::new(3).constraint(masks.clone());
        let mut sampler = Sampler::with_options(&request, &options).unwrap();
        let step = gpu.sample(&mut sampler, &storage(&gpu, &[5.0f32, 0.0, 5.0])).await.unwrap();
        assert_eq!((step.token, masks.0.load(Ordering::Relaxed)), (1, 1));
    }
});

// 442 such rows are more than the largest buffer of a device with the default limits.
async_test!(more_rows_than_one_buffer_holds_come_from_the_host_or_are_read_back, async {
    let (gpu, width, batch) = (shared_gpu().await, 151_936, 442);
    let best = |row: usize| row * 331;
    let mut logits = vec![-30f32; batch * width];
    (0..batch).for_each(|row| logits[row * width + best(row)] = 9.0);
    for request in [json!({ "temperature": 0 }), json!({ "typical_p": 0.9 })] {
        let mut samplers = vec![sampler(request, width); batch];
        let steps = gpu.sample_batch(&mut samplers, GpuLogits::from_slice(&logits)).await.unwrap();
        assert!(steps.iter().map(|step| step.token as usize).eq((0..batch).map(best)));
    }
    // This is the largest buffer that there can be, and the results need room beside its rows.
    let halves: Vec<_> = logits[..width].iter().map(|&logit| f16::from_f32(logit)).collect();
    let buffer = storage(&gpu, &halves.repeat(2 * batch - 1));
    let mut samplers = vec![sampler(json!({ "typical_p": 0.9 }), width); 2 * batch - 1];
    let steps = gpu.sample_batch(&mut samplers, GpuLogits::new(&buffer).dtype(Dtype::F16)).await;
    assert!(steps.unwrap().iter().all(|step| step.token == 0));
    buffer.destroy();
});

async_test!(a_steady_step_is_one_submit_and_one_small_read_back, async {
    let (device, rows) = (shared_gpu().await, inputs::real_rows());
    let gpu = Gpu::from_device(device.device(), device.queue());
    assert_eq!(gpu.stats(), Default::default());
    let buffer = upload(&gpu, bytemuck::cast_slice(&rows.concat()));
    let mut samplers = vec![chat(inputs::REAL_VOCAB_SIZE); rows.len()];
    gpu.sample_batch(&mut samplers, &buffer).await.unwrap();
    let before = gpu.stats();
    for _ in 0..5 {
        gpu.sample_batch(&mut samplers, &buffer).await.unwrap();
    }
    let after = gpu.stats();
    assert_eq!((after.submits - before.submits, after.read_backs - before.read_backs), (5, 5));
    assert!(after.bytes_read_back - before.bytes_read_back <= 5 * 64 * rows.len() as u64);
    assert_eq!(
        (after.buffers_created, after.pipelines_created),
        (before.buffers_created, before.pipelines_created)
    );

    // Releasing frees only what is ours.
    gpu.release();
    gpu.release();
    assert_fails(gpu.sample_batch(&mut samplers, &buffer).await, Code::Freed, "released");
    assert_eq!(device.sample_batch(&mut samplers, &buffer).await.unwrap().len(), rows.len());
});

async_test!(a_batch_larger_than_the_scratch_buffers_goes_in_groups, async {
    let (gpu, rows) = (shared_gpu().await, inputs::real_rows());
    // Wide gaps make the rows span more than one group without making them many.
    let (width, stride) = (rows[0].len(), 5_000_000);
    let buffer =
        buffer(&gpu, 4 * (3 * stride + width), BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
    (0..).zip(&rows).for_each(|(row, logits)| {
        gpu.queue().write_buffer(&buffer, 4 * row * stride as u64, bytemuck::cast_slice(logits))
    });
    let expected: Vec<_> = rows.iter().map(|row| chat(width).sample(row).unwrap()).collect();
    assert_eq!(
        gpu.sample_batch(&mut vec![chat(width); 4], GpuLogits::new(&buffer).row_stride(stride))
            .await
            .unwrap(),
        expected
    );
    buffer.destroy();
});

async_test!(calls_capture_their_input_and_may_overlap, async {
    let gpu = shared_gpu().await;
    let buffer = upload(&gpu, bytemuck::cast_slice(&[0.0f32, 1.0, 0.0]));
    let [mut first, mut second] = [(); 2].map(|()| sampler(json!({ "temperature": 0 }), 3));
    let earlier = gpu.sample(&mut first, &buffer);
    gpu.queue().write_buffer(&buffer, 0, bytemuck::cast_slice(&[0.0f32, 0.0, 1.0]));
    let later = gpu.sample(&mut second, &buffer);
    assert_eq!((later.await.unwrap().token, earlier.await.unwrap().token), (2, 1));

    drop(gpu.sample(&mut first, &buffer));
    assert_eq!(first.output(), [1]);
});

async_test!(an_unfit_buffer_is_an_error_and_the_gpu_goes_on, async {
    let (gpu, other) = (shared_gpu().await, new_gpu().await);
    let row = [1.0f32, 9.0, 2.0, 3.0];
    let (fit, destroyed) =
        (upload(&gpu, bytemuck::cast_slice(&row)), upload(&gpu, bytemuck::cast_slice(&row)));
    destroyed.destroy();
    let foreign = upload(&other, bytemuck::cast_slice(&row));
    let unreadable = buffer(&gpu, 16, BufferUsages::UNIFORM);
    let mut sampler = chat(4);
    for (logits, words) in [
        (GpuLogits::new(&fit).offset(4), "has 16 bytes"),
        (GpuLogits::new(&fit).offset(u64::MAX - 3), "has 16 bytes"),
        (GpuLogits::new(&fit).offset(2), "multiple of 4"),
        (GpuLogits::new(&unreadable), "COPY_SRC"),
        (GpuLogits::new(&foreign), "another device"),
        (GpuLogits::new(&destroyed), "destroyed"),
    ] {
        assert_fails(gpu.sample(&mut sampler, logits).await, Code::InvalidBuffer, words);
        assert_fails(gpu.apply_penalties(&sampler, logits).await, Code::InvalidBuffer, words);
    }
    assert_fails(
        gpu.apply_penalties(&sampler, &buffer(&gpu, 16, BufferUsages::COPY_SRC)).await,
        Code::InvalidBuffer,
        "COPY_DST",
    );
    assert_fails(
        gpu.sample(&mut sampler, GpuLogits::new(&fit).row_stride(3)).await,
        Code::OutOfRange,
        spelled("row_stride", "rowStride"),
    );
    assert_eq!(gpu.sample(&mut sampler, &fit).await.unwrap(), chat(4).sample(&row).unwrap());
});

async_test!(after_a_lost_device_the_cpu_gives_the_same_tokens, async {
    let (gpu, row) = (new_gpu().await, &inputs::real_rows()[0][..5000]);
    let buffer = upload(&gpu, bytemuck::cast_slice(row));
    let (mut sampler, mut twin) = (chat(row.len()), chat(row.len()));
    assert_eq!(gpu.sample(&mut sampler, &buffer).await.unwrap(), twin.sample(row).unwrap());
    gpu.device().destroy();
    // The second call finds nothing set up, and fails halfway through setting it up again.
    for _ in 0..2 {
        assert_fails(gpu.sample(&mut sampler, &buffer).await, Code::DeviceLost, "CPU");
    }
    assert_fails(gpu.apply_penalties(&sampler, &buffer).await, Code::DeviceLost, "lost");
    for _ in 0..5 {
        assert_eq!(sampler.sample(row).unwrap(), twin.sample(row).unwrap());
    }
    gpu.release();
});
