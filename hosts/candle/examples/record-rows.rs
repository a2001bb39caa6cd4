//! Records the logits of a short story for the benchmarks, and says what share of a real decoding
//! step the sampler takes. Usage: record-rows FILE.

use std::error::Error;
use std::time::{Duration, Instant};

use logitwise::{Message, Model, Params, Sampler, Session};
use logitwise_candle::Candle;

const STEPS: u32 = 64;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: record-rows FILE")?;
    let mut session = Session::new(Candle::load("HuggingFaceTB/SmolLM2-135M-Instruct")?)?;
    let story = [Message::user("Write a short story about a lighthouse keeper.")];
    let prompt = session.generate(&story, r#"{ "max_new_tokens": 0 }"#)?.finish()?.prompt;

    let (mut model, mut rows) = (session.into_model(), Vec::new());
    model.forward(0, &prompt, 1, &mut rows)?;
    let width = rows.len();
    let mut sampler =
        Sampler::new(&Params::builder().temperature(0.8).top_p(0.95).seed(1).build()?, width)?;
    let (start, mut sampling) = (Instant::now(), Duration::ZERO);
    for position in prompt.len()..prompt.len() + STEPS as usize {
        let before = Instant::now();
        let token = sampler.sample(&rows[rows.len() - width..])?.token;
        sampling += before.elapsed();
        model.forward(position, &[token], 1, &mut rows)?;
    }
    let share = 100.0 * sampling.div_duration_f64(start.elapsed());
    println!(
        "Sampling took {} µs a token, {share:.3}% of the time.",
        (sampling / STEPS).as_micros()
    );
    let bytes = rows[..STEPS as usize * width].iter().flat_map(|logit| logit.to_le_bytes());
    Ok(std::fs::write(path, bytes.collect::<Vec<u8>>())?)
}
