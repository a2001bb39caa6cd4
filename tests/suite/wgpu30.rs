//! The GPU backend as it is compiled for wgpu 30.

use logitwise::wgpu30::{Gpu, GpuLogits};

use crate::support::{json, sampler};

#[test]
fn it_draws_the_tokens_of_the_cpu() {
    let gpu = pollster::block_on(Gpu::new()).expect("the GPU tests need an adapter");
    let mut rng = fastrand::Rng::with_seed(30);
    for request in [
        json!({ "seed": 1, "temperature": 0, "repetition_penalty": 1.3 }),
        json!({ "seed": 2, "top_k": 40, "top_p": 0.9, "frequency_penalty": 0.5 }),
        json!({ "seed": 3, "top_p": 0.95 }),
        json!({ "seed": 4, "typical_p": 0.8 }),
    ] {
        let mut on_cpu = sampler(request, 5000);
        let mut on_gpu = on_cpu.fork();
        for _ in 0..8 {
            let row: Vec<f32> = (0..5000).map(|_| 12.0 * rng.f32()).collect();
            on_cpu.sample(&row).unwrap();
            pollster::block_on(gpu.sample(&mut on_gpu, GpuLogits::from_slice(&row))).unwrap();
        }
        assert_eq!(on_gpu.output(), on_cpu.output());
    }
}
