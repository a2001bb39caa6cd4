//! Reads what a session must know from a GGUF file's metadata.

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token_type::LlamaTokenAttr;
use logitwise::serde_json::{Map, Value};
use logitwise::{Code, Error, ModelInfo, Result, Vocabulary};

/// The sampling defaults that a file may hold under `general.sampling`, with their canonical names.
const SAMPLING: [(&str, &str); 11] = [
    ("temp", "temperature"),
    ("top_k", "top_k"),
    ("top_p", "top_p"),
    ("min_p", "min_p"),
    ("xtc_probability", "xtc_probability"),
    ("xtc_threshold", "xtc_threshold"),
    ("penalty_repeat", "repetition_penalty"),
    ("penalty_last_n", "penalty_window"),
    ("mirostat", "mirostat"),
    ("mirostat_tau", "mirostat_tau"),
    ("mirostat_eta", "mirostat_eta"),
];

/// Refuses a model whose passes do not predict the next token.
pub fn check_kind(model: &LlamaModel) -> Result<()> {
    let architecture = model.meta_val_str("general.architecture").unwrap_or_default();
    let causal = model.meta_val_str(&format!("{architecture}.attention.causal"));
    let has_encoder = model.decode_start_token().0 >= 0 || architecture.starts_with("t5");
    if has_encoder || causal.is_ok_and(|causal| causal == "false") {
        let message = format!(
            "this {architecture} model has an encoder, and only decoder-only models can run here"
        );
        return Err(Error::new(Code::InvalidModel, message));
    }
    Ok(())
}

pub fn info(model: &LlamaModel) -> Result<ModelInfo> {
    let vocab = model.vocab();
    let ids_where = |test: &dyn Fn(LlamaToken) -> bool| -> Vec<u32> {
        vocab.tokens().filter(|&token| test(token)).map(|token| token.0 as u32).collect()
    };
    let piece = |token| vocab.token_to_piece(token, true, None);
    let special = ids_where(&|token| {
        vocab.attr(token).intersects(LlamaTokenAttr::Control | LlamaTokenAttr::Unknown)
    });
    let mut info = ModelInfo::new(Vocabulary::from_tokens(vocab.tokens().map(piece), &special)?);

    let mut config = Map::new();
    for (key, field) in SAMPLING {
        let value = model.meta_val_str(&format!("general.sampling.{key}"));
        config.extend(value.map(|value| (field.to_owned(), value.into())));
    }
    // As in transformers, a model whose makers have set no filter is greedy.
    let samples = config.keys().any(|field| !field.contains("penalty"));
    config.insert("do_sample".into(), samples.into());
    config.insert("eos_token_id".into(), ids_where(&|token| vocab.is_eog(token)).into());
    config.insert(
        "suppress_tokens".into(),
        vocab.suppress_tokens().iter().map(|token| token.0).collect(),
    );
    info.generation_config = Value::Object(config).to_string();

    let template = |name| model.chat_template(name).ok()?.to_string().ok();
    info.chat_template = template(None);
    info.tool_chat_template = template(Some("tool_use"));
    let named =
        [("bos_token", vocab.bos()), ("eos_token", vocab.eos()), ("pad_token", vocab.pad())];
    // llama.cpp gives -1 for a token that the vocabulary lacks.
    for (name, token) in named.into_iter().filter(|named| named.1.0 >= 0) {
        info.special_tokens.push((name.into(), String::from_utf8_lossy(&piece(token)).into()));
    }
    Ok(info)
}
