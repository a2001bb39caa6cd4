//! What a wider pass costs, and what drafts gain with that.

use std::sync::Arc;
use std::time::Instant;

use logitwise::serde_json::{self, Value, json};
use logitwise::{Message, Model, Session};
use logitwise_llama_cpp::LlamaCpp;
use logitwise_llama_cpp::llama_cpp_2::model::LlamaModel;
use logitwise_llama_cpp::llama_cpp_2::sampling::LlamaSampler;

use crate::own_loop::{OwnLoop, context_params};

const MOST_TOKENS: usize = 80;

pub fn costs(model: &Arc<LlamaModel>) {
    const WIDTHS: [usize; 9] = [1, 2, 3, 4, 5, 8, 12, 16, 32];
    let mut host = LlamaCpp::new(model.clone(), context_params()).unwrap();
    let tokens: Vec<u32> = (1000..1200).collect();
    host.forward(0, &tokens, 0, &mut Vec::new()).unwrap();
    let mut least = [f64::INFINITY; WIDTHS.len()];
    for _ in 0..5 {
        for (width, least) in WIDTHS.into_iter().zip(&mut least) {
            let start = Instant::now();
            host.forward(tokens.len(), &tokens[..width], width, &mut Vec::new()).unwrap();
            *least = least.min(start.elapsed().as_secs_f64());
        }
    }
    println!(
        "One token takes {:.1} ms.\n\n| Tokens in a pass | Time over one |\n|---|---|",
        1e3 * least[0]
    );
    WIDTHS
        .iter()
        .zip(least)
        .for_each(|(width, time)| println!("| {width} | {:.2} |", time / least[0]));
}

/// Both loops begin each prompt with the system message cached, and a time includes the prompt.
pub fn gains(model: &Arc<LlamaModel>) {
    let prompts: Value =
        serde_json::from_str(include_str!("../../../../benches/draft-prompts.json")).unwrap();
    let mut session =
        Session::new(LlamaCpp::new(model.clone(), context_params()).unwrap()).unwrap();
    let mut own = OwnLoop::new(model);
    println!(
        "| Prompts | Times as fast | After the first token | Passes a token | Guesses that stood | Equal texts |\n|---|---|---|---|---|---|"
    );
    for (kind, temperature) in
        [("editing", 0.0), ("extraction", 0.0), ("quoting", 0.0), ("chat", 0.0), ("chat", 0.8)]
    {
        let [mut ours, mut ours_first, mut theirs, mut theirs_first] = [0.0; 4];
        let [mut tokens, mut their_tokens, mut passes, mut drafted, mut accepted, mut equal] =
            [0; 6];
        for prompt in
            prompts[kind].as_array().unwrap().iter().map(|prompt| prompt.as_str().unwrap())
        {
            let request =
                json!({ "max_new_tokens": MOST_TOKENS, "temperature": temperature, "seed": 1 });
            let start = Instant::now();
            let mut run = session.generate(&[Message::user(prompt)], &request).unwrap();
            run.next();
            ours_first += start.elapsed().as_secs_f64();
            let output = run.finish().unwrap();
            ours += start.elapsed().as_secs_f64();
            let usage = output.usage;
            (tokens, passes) = (tokens + usage.output_tokens, passes + usage.forward_passes);
            (drafted, accepted) =
                (drafted + usage.drafted_tokens, accepted + usage.accepted_tokens);

            let start = Instant::now();
            equal += usize::from(
                own.reply(&[prompt.to_owned()], LlamaSampler::greedy(), MOST_TOKENS) == output.text,
            );
            theirs += start.elapsed().as_secs_f64();
            theirs_first += (own.first_token_at - start).as_secs_f64();
            their_tokens += own.tokens;
        }
        // Where the texts differ in length, the own loop's time is scaled to the session's tokens.
        let decoding = (theirs - theirs_first) * (tokens - 10) as f64 / (their_tokens - 10) as f64;
        let speeds = [(theirs_first + decoding) / ours, decoding / (ours - ours_first)];
        println!(
            "| {kind}, temperature {temperature} | {:.2} | {:.2} | {:.2} | {accepted} of {drafted} | {equal} |",
            speeds[0],
            speeds[1],
            passes as f64 / tokens as f64
        );
    }
}
