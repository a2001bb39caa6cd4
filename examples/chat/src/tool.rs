//! The one tool that this chat offers.

use logitwise::ToolCall;
use logitwise::serde_json::{Value, json};

pub fn declaration() -> Value {
    let number = json!({ "type": "number" });
    json!({
        "name": "add",
        "description": "Adds two numbers",
        "parameters": { "type": "object", "properties": { "a": number, "b": number }, "required": ["a", "b"] },
    })
}

/// A parameters file may declare other tools, which this program cannot run.
pub fn run(call: &ToolCall) -> Value {
    match (call.name.as_str(), call.arguments["a"].as_f64(), call.arguments["b"].as_f64()) {
        ("add", Some(a), Some(b)) => json!(a + b),
        _ => json!({ "error": "There is no such tool." }),
    }
}
