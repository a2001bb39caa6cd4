//! Answers requests for the benchmarks in `benches/js`. Usage: answers FILE.gguf.
//!
//! Each line of input is the JSON of `{ messages, request, describeSchema }`, and each line of output
//! that of `{ text, quotes }`.

use logitwise::serde_json::{self, Value, json};
use logitwise::{Session, SessionOptions};
use logitwise_llama_cpp::LlamaCpp;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("usage: answers FILE.gguf")?;
    let mut session = Session::new(LlamaCpp::load(path)?)?;
    for line in std::io::stdin().lines() {
        let job: Value = serde_json::from_str(&line?)?;
        let options = SessionOptions::new().describe_schema(job["describeSchema"] == true);
        let output =
            session.generate_with(&job["messages"], &job["request"], &options)?.finish()?;
        println!("{}", json!({ "text": output.text, "quotes": output.quotes }));
    }
    Ok(())
}
