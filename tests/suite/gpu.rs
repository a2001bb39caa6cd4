//! What only a GPU has: buffers, offsets, faults, and counts of its work.

use logitwise::half::f16;
use logitwise::wgpu::BufferUsages;
use logitwise::{Code, Dtype, Gpu, GpuLogits, Sampler};

use crate::support::backend::{buffer, download, new_gpu, shared_gpu, upload};
use crate::support::{assert_fails, inputs, json, sampler, sampler_after};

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
        "rowStride",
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
