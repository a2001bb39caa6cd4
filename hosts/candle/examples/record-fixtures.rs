//! Records the rows in `fixtures/`, which the quick example, the tests and the playground use.
//!
//! The expected tokens in `tests/expected` were drawn from the committed rows, and another
//! machine's rounding gives slightly different ones. So write to a new folder.

use std::error::Error;
use std::path::PathBuf;

use logitwise::{Model, Vocabulary};
use logitwise_candle::Candle;
use serde_json::{Value, json};

const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// A title, a prompt, and the output so far.
const SCENES: [(&str, &str, &str); 4] = [
    ("An open story", "Once upon a time, in a small village by the sea,", " there lived a"),
    (
        "A repetition loop",
        "The cat sat on the mat.",
        " The cat sat on the mat. The cat sat on the mat. The cat sat on the",
    ),
    ("A fact", "Question: What is the capital of France?\nAnswer:", " The capital of France is"),
    ("Code", "def fibonacci(n):\n    if n < 2:", "\n        return n\n    return"),
];

/// How many of each row's best tokens have their text recorded.
const NAMED: usize = 400;

/// Each token as its text or, where it is no whole character, as its bytes.
fn tokens(vocabulary: &Vocabulary) -> Value {
    let ids = 0..vocabulary.size() as u32;
    let spelled = ids.clone().map(|token| {
        let bytes = vocabulary.token_bytes(token).unwrap_or_default();
        str::from_utf8(bytes).map_or_else(|_| json!(bytes), Value::from)
    });
    let special: Vec<u32> = ids.filter(|&token| vocabulary.is_special(token)).collect();
    json!({ "special": special, "tokens": spelled.collect::<Vec<_>>() })
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args().nth(1).ok_or("usage: record-fixtures FOLDER")?);
    let mut model = Candle::load(DEFAULT_MODEL)?;
    let info = model.info()?;
    let (mut bytes, mut rows, mut texts) = (Vec::new(), Vec::new(), serde_json::Map::new());
    for (title, prompt_text, output_text) in SCENES {
        let (prompt, output) = (model.encode(prompt_text, true)?, model.encode(output_text, true)?);
        let history = [&prompt[..], &output].concat();
        let mut logits = Vec::new();
        model.forward(0, &history, 1, &mut logits)?;
        bytes.extend(logits.iter().flat_map(|logit| logit.to_le_bytes()));
        let mut ranked: Vec<u32> = (0..logits.len() as u32).collect();
        ranked.sort_by(|&a, &b| logits[b as usize].total_cmp(&logits[a as usize]));
        for &token in ranked[..NAMED].iter().chain(&history) {
            let text =
                String::from_utf8_lossy(info.vocabulary.token_bytes(token).unwrap_or_default());
            texts.insert(token.to_string(), json!(text));
        }
        rows.push(json!({ "title": title, "prompt": prompt, "output": output }));
    }
    let index = json!({ "model": DEFAULT_MODEL, "vocabSize": info.vocab_size, "rows": rows, "texts": texts });
    std::fs::create_dir_all(&folder)?;
    std::fs::write(folder.join("tokens.json"), format!("{}\n", tokens(&info.vocabulary)))?;
    std::fs::write(folder.join("rows.f32"), bytes)?;
    Ok(std::fs::write(folder.join("rows.json"), format!("{index}\n"))?)
}
