//! Draws tokens from a burn model on the GPU, and says how little came back from it.

use logitwise::{Params, Sampler, SamplerOptions};
use logitwise_burn::{Model, VOCAB_SIZE, generate, open};

fn main() -> anyhow::Result<()> {
    let (device, gpu) = open()?;
    let params =
        Params::builder().top_p(0.9).presence_penalty(1.0).max_new_tokens(32).seed(7).build()?;
    let mut sampler =
        Sampler::with_options(&params, &SamplerOptions::new(VOCAB_SIZE).prompt(&[1]))?;
    generate(&Model::new(&device), &device, &gpu, &mut sampler)?;
    println!("{:?}", sampler.output());
    println!(
        "{} bytes were read back; one row has {}",
        gpu.stats().bytes_read_back,
        4 * VOCAB_SIZE
    );
    Ok(())
}
