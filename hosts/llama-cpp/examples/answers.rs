//! Answers requests for the benchmarks in `benches/js`. Usage: answers FILE.gguf.
//!
//! Each line of input is the JSON of one job, and each line of output that of its result.

use logitwise::serde_json::{self, Value, json};
use logitwise::{Question, Session, SessionOptions};
use logitwise_llama_cpp::LlamaCpp;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("usage: answers FILE.gguf")?;
    let mut session = Session::new(LlamaCpp::load(path)?)?;
    for line in std::io::stdin().lines() {
        let job: Value = serde_json::from_str(&line?)?;
        let question: Question = serde_json::from_value(job["question"].clone())?;
        let result = if let Some(examples) = job["examples"].as_array() {
            let examples = examples
                .iter()
                .map(|one| (one["text"].as_str().unwrap_or_default(), one["value"].clone()));
            json!(session.calibrate(&question, examples)?)
        } else if let Some(text) = job["text"].as_str() {
            json!(session.decide(text, &[("only", &question)])?.answers["only"])
        } else {
            let options = SessionOptions::new().describe_schema(job["describeSchema"] == true);
            let output =
                session.generate_with(&job["messages"], &job["request"], &options)?.finish()?;
            json!({ "text": output.text, "quotes": output.quotes })
        };
        println!("{result}");
    }
    Ok(())
}
