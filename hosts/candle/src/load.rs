//! Builds a model from its files, as Python's transformers saves them.

use std::collections::{BTreeSet, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use candle_transformers::models::{llama, qwen2, qwen3};
use logitwise::{ModelInfo, Result, Vocabulary};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokenizers::Tokenizer;

use crate::network::AnyNetwork;
use crate::{Candle, Files, Network};

type Object = Map<String, Value>;

impl Candle {
    /// Loads a model for the CPU, from a folder or a name on the Hugging Face hub. Its
    /// `model_type` must be `llama`, `qwen2` or `qwen3`, and its weights safetensors.
    ///
    /// # Errors
    ///
    /// Fails with [`InvalidModel`](logitwise::Code::InvalidModel), naming the file, if one is
    /// missing or damaged, or if the model is of another kind.
    pub fn load(source: impl AsRef<Path>) -> Result<Self> {
        Self::load_on(source, &Device::Cpu, DType::F32)
    }

    /// Like [`load`](Self::load), on any device and with weights of any type.
    ///
    /// # Errors
    ///
    /// Fails as `load` does.
    pub fn load_on(source: impl AsRef<Path>, device: &Device, dtype: DType) -> Result<Self> {
        let files = Files::new(source)?;
        // The small files come first, so that a fault in one is found before a long download.
        let (tokenizer, info, context) = describe(&files)?;
        let network = network(&files, device, dtype)?;
        Ok(Self {
            blank: network.copy(),
            network,
            tokenizer,
            info,
            context,
            device: device.clone(),
        })
    }

    /// Wraps a network that the app has loaded on `device`, whose cache is still empty. `files`
    /// give its tokenizer and its configs.
    ///
    /// # Errors
    ///
    /// Fails if one of those files is missing or damaged.
    pub fn new(network: impl Network, files: &Files, device: &Device) -> Result<Self> {
        let (tokenizer, info, context) = describe(files)?;
        let (blank, network) = (network.copy(), Box::new(network));
        Ok(Self { blank, network, tokenizer, info, context, device: device.clone() })
    }
}

fn object(files: &Files, name: &str) -> Result<Object> {
    serde_json::from_str(&files.read(name)?)
        .map_err(|cause| files.fault(format!("{name}: {cause}")))
}

/// The tokenizer, the description and the length of the context.
fn describe(files: &Files) -> Result<(Tokenizer, ModelInfo, Option<usize>)> {
    let config = object(files, "config.json")?;
    let number = |key| config.get(key).and_then(Value::as_u64).map(|number| number as usize);
    let source = files.read("tokenizer.json")?;
    let mut info = ModelInfo::new(
        Vocabulary::from_tokenizer_json(&source).map_err(|cause| files.fault(cause))?,
    );
    let mut tokenizer = Tokenizer::from_bytes(&source)
        .map_err(|cause| files.fault(format!("tokenizer.json: {cause}")))?;
    // A file that was saved after training may still cut or pad every text.
    tokenizer.with_padding(None).with_truncation(None).map_err(|cause| files.fault(cause))?;
    info.vocab_size = number("vocab_size").unwrap_or(info.vocab_size);
    if let Some(text) = files.read_if_there("tokenizer_config.json")? {
        info.read_tokenizer_config(text).map_err(|cause| files.fault(cause))?;
    }
    info.chat_template = files.read_if_there("chat_template.jinja")?.or(info.chat_template);
    let name = "generation_config.json";
    let mut defaults =
        files.find(name)?.map_or_else(|| Ok(Object::new()), |_| object(files, name))?;
    if defaults.get("eos_token_id").is_none_or(Value::is_null) {
        let named = info.special_tokens.iter().find(|token| token.0 == "eos_token");
        let of_tokenizer = json!(named.and_then(|token| tokenizer.token_to_id(&token.1)));
        let of_config = config.get("eos_token_id").filter(|id| !id.is_null()).cloned();
        defaults.insert("eos_token_id".into(), of_config.unwrap_or(of_tokenizer));
    }
    info.generation_config = Value::Object(defaults).to_string();
    Ok((tokenizer, info, number("max_position_embeddings")))
}

/// The config as candle reads it. Fails on a setting that candle would ignore.
fn candle_config(files: &Files) -> Result<(String, Value)> {
    let mut config = Value::Object(object(files, "config.json")?);
    let kind = config["model_type"].as_str().unwrap_or_default().to_owned();
    if !["llama", "qwen2", "qwen3"].contains(&kind.as_str()) {
        return Err(
            files.fault(format!("its model_type is {kind:?}, and must be llama, qwen2 or qwen3"))
        );
    }
    // transformers 5 saves these together.
    if let rope @ Value::Object(_) = config["rope_parameters"].take() {
        config["rope_theta"] = rope["rope_theta"].clone();
        config["rope_scaling"] = if rope["rope_type"] == "default" { Value::Null } else { rope };
    }
    let is_llama = kind == "llama";
    let scaling = &config["rope_scaling"];
    let lacking = [
        ("rope_scaling", !(scaling.is_null() || is_llama && scaling["rope_type"] == "llama3")),
        ("attention_bias", is_llama && config["attention_bias"] == true),
        ("mlp_bias", config["mlp_bias"] == true),
        ("use_sliding_window", config["use_sliding_window"] == true),
    ];
    if let Some((key, _)) = lacking.into_iter().find(|setting| setting.1) {
        return Err(
            files.fault(format!("config.json sets {key} to {}, which candle lacks", config[key]))
        );
    }
    // candle's Qwen2 applies the window even where it is off.
    config["sliding_window"] = config["max_position_embeddings"].clone();
    Ok((kind, config))
}

fn weights(files: &Files, device: &Device, dtype: DType) -> Result<VarBuilder<'static>> {
    const INDEX: &str = "model.safetensors.index.json";
    let mut names = BTreeSet::from(["model.safetensors".to_owned()]);
    if files.find("model.safetensors")?.is_none() && files.find(INDEX)?.is_some() {
        let index = Value::Object(object(files, INDEX)?);
        let shards = index["weight_map"].as_object().into_iter().flat_map(Map::values);
        names = shards.filter_map(Value::as_str).map(str::to_owned).collect();
    }
    let mut tensors = HashMap::new();
    for name in names {
        let shard = candle_core::safetensors::load(files.path(&name)?, device);
        tensors.extend(
            shard.map_err(|cause| files.fault(format!("{name} is damaged or cut off: {cause}")))?,
        );
    }
    Ok(VarBuilder::from_tensors(tensors, dtype, device))
}

fn network(files: &Files, device: &Device, dtype: DType) -> Result<Box<dyn AnyNetwork>> {
    fn read<T: DeserializeOwned>(config: &Value) -> candle_core::Result<T> {
        T::deserialize(config)
            .map_err(|cause| candle_core::Error::Msg(format!("config.json: {cause}")))
    }
    let (kind, config) = candle_config(files)?;
    let weights = weights(files, device, dtype)?;
    let build = || -> candle_core::Result<Box<dyn AnyNetwork>> {
        Ok(match kind.as_str() {
            "qwen2" => Box::new(qwen2::ModelForCausalLM::new(&read(&config)?, weights)?),
            "qwen3" => Box::new(qwen3::ModelForCausalLM::new(&read(&config)?, weights)?),
            _ => {
                let config = read::<llama::LlamaConfig>(&config)?.into_config(false);
                let cache = llama::Cache::new(true, dtype, &config, device)?;
                Box::new((llama::Llama::load(weights, &config)?, cache))
            }
        })
    };
    // candle's Llama panics on a layer whose tensors are missing or have another shape.
    let built = catch_unwind(AssertUnwindSafe(build));
    built
        .map_err(|_| files.fault("its weights do not match its config.json"))?
        .map_err(|cause| files.fault(cause))
}
