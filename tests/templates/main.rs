//! The conversation layer on public chat templates, with Python's transformers as the oracle.
//!
//! `npm test -- templates` installs both, and names the file that they give in `LOGITWISE_TEMPLATES`.

mod families;
mod fitted;
mod random;

use std::sync::LazyLock;

use logitwise::{ChatTemplate, Params, Prompt, Vocabulary};
use serde_json::{Value, json};

static RECORDED: LazyLock<Value> = LazyLock::new(|| {
    let path = std::env::var("LOGITWISE_TEMPLATES").expect("run `npm test -- templates`");
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
});

/// A real template, with a vocabulary of the 256 bytes and its markers.
struct Model {
    name: &'static str,
    markers: Vec<&'static str>,
    vocabulary: Vocabulary,
    template: ChatTemplate,
}

static MODELS: LazyLock<Vec<Model>> = LazyLock::new(|| {
    let special_tokens = RECORDED["special_tokens"].as_object().unwrap().iter();
    let special_tokens: Vec<_> =
        special_tokens.map(|(name, text)| (name.as_str(), text.as_str().unwrap())).collect();
    let model = |(name, recorded): (&'static String, &'static Value)| {
        let markers: Vec<&str> =
            recorded["markers"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        let tokens =
            (0..=255).map(|byte| vec![byte]).chain(markers.iter().map(|&marker| marker.into()));
        // As in Qwen's vocabulary, the markers of thoughts and calls are ordinary tokens.
        let is_special = |marker: &str| {
            marker.contains('|') || !marker.contains("think") && !marker.contains("tool_")
        };
        let special: Vec<u32> = (256..)
            .zip(&markers)
            .filter(|token| is_special(token.1))
            .map(|token| token.0)
            .collect();
        let vocabulary = Vocabulary::from_tokens(tokens, &special).unwrap();
        let template =
            ChatTemplate::new(recorded["source"].as_str().unwrap(), &vocabulary, &special_tokens);
        Model {
            name,
            markers,
            vocabulary,
            template: template.unwrap_or_else(|error| panic!("{name}: {error}")),
        }
    };
    RECORDED["templates"].as_object().unwrap().iter().map(model).collect()
});

impl Model {
    fn named(name: &str) -> &'static Self {
        MODELS.iter().find(|model| model.name == name).unwrap()
    }

    /// Like a real tokenizer, this takes a marker wherever the text spells one.
    fn tokenize(&self, text: &str) -> Vec<u32> {
        let mut ids = Vec::new();
        let mut rest = text.as_bytes();
        while let [byte, ..] = *rest {
            let may_be_marker = matches!(byte, b'<' | b'[');
            let marker = may_be_marker
                .then(|| self.markers.iter().position(|marker| rest.starts_with(marker.as_bytes())))
                .flatten();
            ids.push(marker.map_or(byte.into(), |index| 256 + index as u32));
            rest = &rest[marker.map_or(1, |index| self.markers[index].len())..];
        }
        ids
    }

    fn ids(&self, prompt: &Prompt) -> Vec<u32> {
        prompt.encode(|text| Ok(self.tokenize(text))).unwrap()
    }

    fn text(&self, messages: &Value, request: &Value) -> String {
        self.template.prompt(messages, &params(request)).unwrap().text()
    }
}

fn params(request: &Value) -> Params {
    Params::from_json(request.to_string()).unwrap()
}

#[test]
fn a_conversation_that_needs_no_fitting_gives_python_s_prompt() {
    let (mut compared, mut faults) = (0, Vec::new());
    for model in MODELS.iter() {
        for (name, case) in RECORDED["cases"].as_object().unwrap() {
            let Some(expected) = RECORDED["templates"][model.name]["prompts"][name].as_str() else {
                continue;
            };
            // A model whose format is unknown is taught another, unless the request names one.
            let format =
                case.get("tools").map(|_| model.template.tool_format().unwrap_or("hermes"));
            let request = json!({ "tools": case["tools"], "tool_format": format, "chat_template_kwargs": case["variables"] });
            let prompt = model.template.prompt(&case["messages"], &params(&request));
            let text = prompt.as_ref().map_or_else(ToString::to_string, Prompt::text);
            if text == expected {
                assert_eq!(model.ids(&prompt.unwrap()), model.tokenize(expected), "{}", model.name);
            } else {
                let same = text.chars().zip(expected.chars()).take_while(|(a, b)| a == b).count();
                let [ours, theirs] = [&text, expected].map(|text| {
                    text.chars().skip(same.saturating_sub(20)).take(90).collect::<String>()
                });
                faults.push(format!("{}, {name}: {ours:?} is not {theirs:?}", model.name));
            }
            compared += 1;
        }
    }
    println!("{compared} prompts of {} templates", MODELS.len());
    assert!(MODELS.len() >= 100 && compared >= 800);
    assert!(faults.is_empty(), "{} prompts differ:\n{}", faults.len(), faults.join("\n"));
}
