//! The loop on burn's device against one that reads each row back.

use std::collections::BTreeSet;

use logitwise::{Params, Sampler, SamplerOptions};
use logitwise_burn::{Model, VOCAB_SIZE, generate, open, token_tensor};

#[test]
fn the_tokens_are_the_cpu_s_and_no_row_is_read_back() {
    let (device, gpu) = open().unwrap();
    let model = Model::new(&device);
    let base = Params::builder().frequency_penalty(0.8).max_new_tokens(20).seed(7);
    for request in
        [base.clone().greedy(true), base.clone().top_k(40), base.clone().top_p(0.9), base]
    {
        let options = SamplerOptions::new(VOCAB_SIZE).prompt(&[1]);
        let mut on_gpu = Sampler::with_options(&request.build().unwrap(), &options).unwrap();
        let (mut on_cpu, mut token) = (on_gpu.fork(), 1);
        generate(&model, &device, &gpu, &mut on_gpu).unwrap();
        while on_cpu.finish_reason().is_none() {
            let row = model.forward(token_tensor(token, &device)).into_data();
            token = on_cpu.sample(row.as_slice::<f32>().unwrap()).unwrap().token;
        }
        assert_eq!(on_gpu.output(), on_cpu.output());
        assert!(BTreeSet::from_iter(on_cpu.output()).len() > 10);
    }
    let bytes = gpu.stats().bytes_read_back;
    assert!(bytes < VOCAB_SIZE as u64, "{bytes} bytes came back");
}
