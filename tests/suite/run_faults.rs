//! What goes wrong in a run is a typed error, and the steps before it are kept.

use logitwise::wgpu::BufferUsages;
use logitwise::{Code, Gpu, GpuIds, GpuLogits, Sampler};

use crate::support::backend::{buffer, download_words, new_gpu, shared_gpu, storage};
use crate::support::{assert_fails, json, sampler};

const ROW: [f32; 4] = [1.0, 2.0, 1.5, 0.5];

fn chat() -> Sampler {
    sampler(json!({ "seed": 3, "top_p": 0.95, "frequency_penalty": 0.7 }), ROW.len())
}

/// Asserts that the sampler has taken `steps` steps, and goes on as if it had never left the CPU.
#[track_caller]
fn assert_goes_on_from(steps: usize, sampler: &mut Sampler) {
    let mut twin = chat();
    (0..steps).for_each(|_| drop(twin.sample(&ROW).unwrap()));
    assert_eq!(sampler.output(), twin.output());
    for _ in 0..8 {
        assert_eq!(sampler.sample(&ROW).unwrap(), twin.sample(&ROW).unwrap());
    }
}

async_test!(a_step_that_is_refused_leaves_the_run_as_it_was, async {
    let gpu = shared_gpu().await;
    let (logits, ids) = (storage(&gpu, &ROW), storage(&gpu, &[0u32; 3]));
    let unwritable = buffer(&gpu, 8, BufferUsages::STORAGE);
    let mut samplers = [chat()];
    let run = gpu.run_ahead(&mut samplers).unwrap();
    run.enqueue(&logits, GpuIds::i64(&ids)).unwrap();
    for (place, words) in [
        (GpuIds::u32(&unwritable), "COPY_DST"),
        (GpuIds::i64(&ids).offset(4), "multiple of 8"),
        (GpuIds::i64(&ids).offset(8), "has 12 bytes"),
        (GpuIds::u32(&ids).offset(u64::MAX - 3), "has 12 bytes"),
    ] {
        let error = assert_fails(run.enqueue(&logits, place), Code::InvalidBuffer, words);
        assert_eq!(error.field(), Some("ids"));
    }
    let short = GpuLogits::new(&logits).offset(4);
    assert_fails(run.enqueue(short, None), Code::InvalidBuffer, "has 16 bytes");

    let depth = run.depth();
    (1..depth).for_each(|_| run.enqueue(&logits, None).unwrap());
    assert_fails(run.enqueue(&logits, None), Code::Busy, "collect first");
    assert_eq!(run.collect().await.unwrap()[0].len(), depth);
    drop(run);
    assert_goes_on_from(depth, &mut samplers[0]);
});

async_test!(a_buffer_that_the_device_refuses_ends_the_run_after_the_good_steps, async {
    let (gpu, other) = (shared_gpu().await, new_gpu().await);
    let (logits, destroyed) = (storage(&gpu, &ROW), storage(&gpu, &ROW));
    destroyed.destroy();
    for unfit in [&destroyed, &storage(&other, &ROW)] {
        for (bad_logits, bad_ids) in [(unfit, None), (&logits, Some(GpuIds::u32(unfit)))] {
            let mut samplers = [chat()];
            let run = gpu.run_ahead(&mut samplers).unwrap();
            (0..2).for_each(|_| run.enqueue(&logits, None).unwrap());
            run.enqueue(bad_logits, bad_ids).unwrap();
            run.enqueue(&logits, None).unwrap();
            assert_eq!(run.collect().await.unwrap()[0].len(), 2);
            assert_fails(run.collect().await, Code::InvalidBuffer, "destroyed");
            drop(run);
            assert_goes_on_from(2, &mut samplers[0]);
        }
    }
});

async_test!(nan_ends_its_own_row_and_no_other, async {
    let gpu = shared_gpu().await;
    let good = storage(&gpu, &[ROW, ROW]);
    let bad = storage(&gpu, &[ROW, [1.0, 2.0, f32::NAN, 0.5]]);
    let ids = storage(&gpu, &[u32::MAX; 10]);
    let mut samplers = [chat(), chat()];
    let run = gpu.run_ahead(&mut samplers).unwrap();
    for (step, logits) in (0..).zip([&good, &good, &bad, &good, &good]) {
        run.enqueue(logits, GpuIds::u32(&ids).offset(8 * step)).unwrap();
    }
    let lengths = |rows: Vec<Vec<_>>| rows.iter().map(Vec::len).collect::<Vec<_>>();
    assert_eq!(lengths(run.collect().await.unwrap()), [5, 2]);
    run.enqueue(&good, None).unwrap();
    assert_fails(run.collect().await, Code::InvalidLogit, "row 1");
    assert_eq!(lengths(run.collect().await.unwrap()), [1, 0]);
    drop(run);
    assert!(download_words(&gpu, &ids).await.iter().all(|&id| id < 4));
    assert_goes_on_from(6, &mut samplers[0]);
    assert_goes_on_from(2, &mut samplers[1]);
});

async_test!(a_device_lost_with_steps_in_flight_loses_no_collected_step, async {
    let gpu = new_gpu().await;
    let (logits, mut samplers) = (storage(&gpu, &ROW), [chat()]);
    let run = gpu.run_ahead(&mut samplers).unwrap();
    (0..3).for_each(|_| run.enqueue(&logits, None).unwrap());
    run.collect().await.unwrap();
    (0..3).for_each(|_| run.enqueue(&logits, None).unwrap());
    gpu.device().destroy();
    run.enqueue(&logits, None).unwrap();
    for _ in 0..2 {
        assert_fails(run.collect().await, Code::DeviceLost, "CPU");
    }
    drop(run);
    assert_goes_on_from(3, &mut samplers[0]);
});

async_test!(a_step_whose_encoder_was_never_submitted_is_no_step, async {
    let gpu = shared_gpu().await;
    let (logits, mut samplers) = (storage(&gpu, &ROW), [chat()]);
    let run = gpu.run_ahead(&mut samplers).unwrap();
    // The second step may get the memory that holds the first one's outcome.
    run.enqueue(&logits, None).unwrap();
    run.collect().await.unwrap();
    let mut forgotten = gpu.device().create_command_encoder(&Default::default());
    run.record(&mut forgotten, &logits, None).unwrap();
    assert_fails(run.collect().await, Code::GpuFailed, "submit its encoder");
    drop(run);
    assert_goes_on_from(1, &mut samplers[0]);
});

async_test!(a_released_gpu_ends_its_runs, async {
    let device = shared_gpu().await;
    let gpu = Gpu::from_device(device.device(), device.queue());
    let (logits, mut samplers) = (storage(&gpu, &ROW), [chat()]);
    let run = gpu.run_ahead(&mut samplers).unwrap();
    run.enqueue(&logits, None).unwrap();
    gpu.release();
    assert_fails(run.enqueue(&logits, None), Code::Freed, "released");
    assert_fails(run.collect().await, Code::Freed, "released");
    drop(run);
    assert_goes_on_from(0, &mut samplers[0]);
});
