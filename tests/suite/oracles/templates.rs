//! Writes calls as the models' chat templates do, with no use of the library's descriptions.

use serde_json::Value;

pub type Call = (&'static str, Value);
type Render = fn(&[Call]) -> String;

/// Mistral's templates have had three forms.
pub const TEMPLATES: [(&str, Render); 8] = [
    ("hermes", |calls| {
        let inner = |call| format!("{{{}}}", named(call, "arguments"));
        joined(calls, "\n", |call| format!("<tool_call>\n{}\n</tool_call>", inner(call)))
    }),
    ("llama3", |calls| joined(calls, "", |call| format!("{{{}}}", named(call, "parameters")))),
    ("mistral", |calls| {
        let one = |call| format!("{{{}, \"id\": \"a1B2c3D4e\"}}", named(call, "arguments"));
        format!("[TOOL_CALLS][{}]", joined(calls, ", ", one))
    }),
    ("mistral", |calls| {
        joined(calls, "", |(name, all)| format!("[TOOL_CALLS]{name}[ARGS]{}", to_json(all)))
    }),
    ("mistral", |calls| {
        joined(calls, "", |(name, all)| {
            format!("[TOOL_CALLS]{name}[CALL_ID]a1B2c3D4e[ARGS]{}", to_json(all))
        })
    }),
    ("qwen-xml", |calls| {
        joined(calls, "\n", |(name, all)| {
            let all = members(all, "", |key, value| {
                let text = value.as_str().map_or_else(|| python_word(value), str::to_owned);
                format!("<parameter={key}>\n{text}\n</parameter>\n")
            });
            format!("<tool_call>\n<function={name}>\n{all}</function>\n</tool_call>")
        })
    }),
    ("lfm2", |calls| {
        let all = joined(calls, ", ", |(name, all)| {
            format!(
                "{name}({})",
                members(all, ", ", |key, value| format!("{key}={}", python(value)))
            )
        });
        format!("<|tool_call_start|>[{all}]<|tool_call_end|>")
    }),
    ("gemma4", |calls| {
        joined(calls, "", |(name, all)| {
            format!("<|tool_call>call:{name}{}<tool_call|>", gemma(all))
        })
    }),
];

fn joined<'a, T>(items: &'a [T], between: &str, write: impl Fn(&'a T) -> String) -> String {
    items.iter().map(write).collect::<Vec<_>>().join(between)
}

fn members(object: &Value, between: &str, write: impl Fn(&str, &Value) -> String) -> String {
    let all: Vec<_> = object.as_object().unwrap().iter().collect();
    joined(&all, between, |(key, value)| write(key, value))
}

fn named((name, arguments): &Call, key: &str) -> String {
    format!("\"name\": \"{name}\", \"{key}\": {}", to_json(arguments))
}

/// With the spaces of Python's `json.dumps`.
fn to_json(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", joined(items, ", ", to_json)),
        Value::Object(_) => {
            let member =
                |key: &str, value: &Value| format!("{}: {}", Value::from(key), to_json(value));
            format!("{{{}}}", members(value, ", ", member))
        }
        _ => value.to_string(),
    }
}

fn python_word(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        _ => to_json(value),
    }
}

fn python(value: &Value) -> String {
    match value {
        Value::String(text) => {
            format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'").replace('\n', "\\n"))
        }
        Value::Array(items) => format!("[{}]", joined(items, ", ", python)),
        _ => python_word(value),
    }
}

fn gemma(value: &Value) -> String {
    match value {
        Value::String(text) => format!("<|\"|>{text}<|\"|>"),
        Value::Array(items) => format!("[{}]", joined(items, ",", gemma)),
        Value::Object(object) => {
            let mut sorted: Vec<_> = object.iter().collect();
            sorted.sort_by_key(|(key, _)| key.to_lowercase());
            format!(
                "{{{}}}",
                joined(&sorted, ",", |(key, value)| format!("{key}:{}", gemma(value)))
            )
        }
        _ => value.to_string(),
    }
}
