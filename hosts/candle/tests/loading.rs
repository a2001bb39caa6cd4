//! Loads models as transformers saves them. `npm run test:models` writes them, and names their folder.

use std::path::PathBuf;

use logitwise::{Code, Message, Session};
use logitwise_candle::Candle;
use serde_json::Value;

fn folder(name: &str) -> PathBuf {
    PathBuf::from(std::env::var("LOGITWISE_MODELS").expect("run `npm run test:models`")).join(name)
}

#[test]
fn qwen_models_give_the_tokens_of_transformers() {
    for name in ["qwen2", "qwen3"] {
        let expected: Value =
            serde_json::from_slice(&std::fs::read(folder(name).join("expected.json")).unwrap())
                .unwrap();
        let prompt: Vec<u32> = serde_json::from_value(expected["prompt"].clone()).unwrap();
        let mut session = Session::new(Candle::load(folder(name)).unwrap()).unwrap();
        // The second run goes back to a copy of the cache.
        for cached in [0, prompt.len()] {
            let output =
                session.generate(&prompt, r#"{ "max_new_tokens": 12 }"#).unwrap().finish().unwrap();
            assert_eq!(
                (Value::from(output.tokens.clone()), output.usage.cached_tokens),
                (expected["tokens"].clone(), cached),
                "{name}"
            );
        }
        // Its template is in chat_template.jinja.
        assert_eq!(
            session.generate(&[Message::user("Hi")], "{}").unwrap().stop().unwrap().prompt[0],
            1
        );
    }
}

#[test]
fn a_fault_in_a_model_names_its_file() {
    let config = std::fs::read_to_string(folder("qwen2").join("config.json")).unwrap();
    let changed = |from, to| Some(config.replace(from, to));
    for (file, text, message) in [
        ("config.json", None, "it has no config.json"),
        ("config.json", Some("{".into()), "config.json: EOF"),
        ("config.json", changed("\"qwen2\"", "\"bert\""), "model_type is \"bert\""),
        ("config.json", changed("\"default\"", "\"yarn\""), "rope_scaling"),
        ("config.json", changed("\"hidden_size\": 64", "\"hidden_size\": 32"), "shape mismatch"),
        (
            "config.json",
            Some(
                config
                    .replace("\"qwen2\"", "\"llama\"")
                    .replace("\"num_hidden_layers\": 2", "\"num_hidden_layers\": 3"),
            ),
            "do not match",
        ),
        ("tokenizer.json", Some("<html>".into()), "tokenizer.json"),
        ("tokenizer_config.json", Some("<html>".into()), "tokenizer_config.json"),
        (
            "model-00002-of-00002.safetensors",
            Some("version 1".into()),
            "00002.safetensors is damaged",
        ),
        ("model-00002-of-00002.safetensors", None, "has no model-00002"),
    ] {
        let copy = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("damaged");
        std::fs::create_dir_all(&copy).unwrap();
        for entry in folder("qwen2").read_dir().unwrap().map(Result::unwrap) {
            std::fs::copy(entry.path(), copy.join(entry.file_name())).unwrap();
        }
        text.map_or_else(
            || std::fs::remove_file(copy.join(file)),
            |text| std::fs::write(copy.join(file), text),
        )
        .unwrap();
        let error = Candle::load(&copy).unwrap_err();
        assert!(
            error.code() == Code::InvalidModel && error.to_string().contains(message),
            "{error}"
        );
    }
    assert!(Candle::load("./nowhere").unwrap_err().to_string().contains("neither a folder nor"));
}
