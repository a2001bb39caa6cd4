//! What each model family can do. This writes the table in docs/reference/models.md.

use logitwise::{Sampler, SamplerOptions};
use serde_json::{Value, json};

use super::{MODELS, Model, params};

/// Each family's name, its template, and the format of calls that its makers describe.
const FAMILIES: [(&str, &str, Option<&str>); 31] = [
    ("SmolLM2", "smollm2", None),
    ("SmolLM3", "smollm3", Some("hermes")),
    ("Qwen2.5", "qwen2_5", Some("hermes")),
    ("Qwen3", "qwen3", Some("hermes")),
    ("Qwen3-Coder", "qwen3_coder", Some("qwen-xml")),
    ("Qwen3.5", "qwen3_5_think", Some("qwen-xml")),
    ("Qwen3.6", "qwen3_6", Some("qwen-xml")),
    ("Gemma 1 and 2", "gemma", None),
    ("Gemma 3", "gemma3", None),
    ("Gemma 4", "gemma4", Some("gemma4")),
    ("Llama 3", "llama3", None),
    ("Llama 3.1", "llama3_1", Some("llama3")),
    ("Llama 3.2", "llama3_2", Some("llama3")),
    ("Mistral 7B 0.3", "mistral_7b_v0_3", Some("mistral")),
    ("Mistral Nemo", "mistral_nemo", Some("mistral")),
    ("Mistral Medium 3.5", "mistral_medium_3_5", Some("mistral")),
    ("LFM2", "lfm2", Some("lfm2")),
    ("LFM2.5", "lfm2_2_5", Some("lfm2")),
    ("Phi-3.5", "phi3_5", None),
    ("Phi-4", "phi4", None),
    ("Phi-4-mini", "phi4_mini", Some("phi")),
    ("Granite 3.3", "granite3_3", None),
    ("Granite 4.0", "granite4", Some("hermes")),
    ("Nemotron 3 Nano", "nemotron_3_nano", Some("qwen-xml")),
    ("GLM-4.5", "glm4moe", None),
    ("GLM-5", "glm5", None),
    ("DeepSeek-R1's distillations", "deepseek_r1_distill", None),
    ("DeepSeek-V3", "deepseekv3", None),
    ("gpt-oss", "gptoss", Some("harmony")),
    ("OLMo 3", "olmo3_instruct", None),
    ("TinyLlama", "tinyllama", None),
];

fn user(text: &str) -> Value {
    json!({ "role": "user", "content": text })
}

fn with_tools() -> Value {
    let parameters = json!({ "type": "object", "properties": { "city": { "type": "string", "description": "Where" } } });
    json!({ "tools": [{ "name": "weather", "description": "Looks outside", "parameters": parameters }] })
}

fn call_and_result(step: usize) -> [Value; 2] {
    let id = format!("call_{step}");
    let call = json!({ "id": id, "name": "weather", "arguments": { "city": "Oslo" } });
    [
        json!({ "role": "assistant", "content": "", "reasoning": format!("Thought {step}."), "toolCalls": [call] }),
        json!({ "role": "tool", "tool_call_id": id, "content": format!("Result {step}.") }),
    ]
}

fn shared_length(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

#[test]
fn the_next_turn_shares_what_the_layer_says_it_will() {
    for model in MODELS.iter() {
        let (mut messages, params) = (Vec::new(), params(&json!({})));
        let mut promised: Vec<u32> = Vec::new();
        for turn in 0..5 {
            messages.push(user(&format!("Question {turn}?")));
            let ids = model.ids(&model.template.prompt(json!(messages), &params).unwrap());
            assert!(ids.starts_with(&promised), "{}, turn {turn}", model.name);
            let next = model.ids(&model.template.next_prompt(json!(messages), &params).unwrap());
            promised = ids[..shared_length(&ids, &next)].to_vec();
            // Some keep only the latest reply's thought, so their next turn rewrites that reply.
            let lag =
                usize::from(["lfm2_2_5_v4", "lfm2_2_5_vl_v2"].contains(&model.name) && turn > 0);
            let question = model.tokenize(&format!("Question {}?", turn - lag));
            assert!(promised.windows(question.len()).any(|ids| ids == question), "{}", model.name);
            let is_thinking_off =
                model.text(&json!(messages), &json!({})).trim_end().ends_with("</think>");
            let reasoning = (!is_thinking_off).then_some("Hm.");
            messages
                .push(json!({ "role": "assistant", "content": "Yes.", "reasoning": reasoning }));
        }
    }
}

/// Whether each prompt of a tool loop begins with all of the one before, up to its last result.
fn keeps_its_cache_in_a_tool_loop(model: &Model) -> bool {
    let mut messages = vec![user("Question?")];
    let mut kept = String::new();
    (0..3).all(|step| {
        messages.extend(call_and_result(step));
        let text = model.text(&json!(messages), &with_tools());
        let is_kept = text.starts_with(&kept);
        kept = text[..text.find(&format!("Result {step}.")).unwrap()].to_owned();
        is_kept
    })
}

#[test]
fn a_sampler_reads_a_call_as_its_own_template_writes_it() {
    // The other formats' templates are checked in the same way when their format is found.
    let model = Model::named("gptoss");
    let messages = json!([[user("Question?")].as_slice(), &call_and_result(0)].concat());
    let before = model.text(&json!([user("Question?")]), &with_tools());
    let after = model.text(&messages, &with_tools());
    let written = after.strip_prefix(&before).unwrap().split("<|call|>").next().unwrap();
    let options = SamplerOptions::new(model.vocabulary.size())
        .vocabulary(&model.vocabulary)
        .prompt(&model.tokenize(&before));
    let mut sampler =
        Sampler::with_options(&params(&json!({ "tool_format": "harmony" })), &options).unwrap();
    sampler.reset(&model.tokenize(written)).unwrap();
    let reply = sampler.reply();
    assert_eq!([reply.reasoning, reply.text], ["Thought 0.", ""]);
    assert_eq!(reply.tool_calls[0].arguments, json!({ "city": "Oslo" }));

    let phi = Model::named("phi4_mini").text(&messages, &with_tools());
    assert!(
        phi.starts_with(r#"<|system|><|tool|>[{"name": "weather", "description": "Looks outside""#),
        "{phi}"
    );
    assert!(phi.contains(r#"<|assistant|><|tool_call|>[{"name": "weather", "arguments": {"city": "Oslo"}}]<|/tool_call|><|end|>"#));
}

#[test]
fn the_table_of_families_is_current() {
    const MARK: &str = "<!-- Generated by tests/templates/families.rs from here on. -->\n";
    let mut table = String::from(
        "\n| Family | Chat | Cache reuse | Thinking | Tools | Tested with |\n|---|---|---|---|---|---|\n",
    );
    for (family, name, format) in FAMILIES {
        let model = Model::named(name);
        assert_eq!(model.template.tool_format(), format, "{family}");
        let briefed = json!([{ "role": "system", "content": "Be brief." }, user("Question?")]);
        let as_user = model.text(&json!([user("Be brief.\n\nQuestion?")]), &json!({}));
        let chat = if model.text(&briefed, &json!({})) == as_user {
            "system text in the user's turn"
        } else {
            "yes"
        };
        let cache = if keeps_its_cache_in_a_tool_loop(model) { "chat, tool loop" } else { "chat" };
        let in_a_loop = model.text(
            &json!([[user("Question?")].as_slice(), &call_and_result(0)].concat()),
            &with_tools(),
        );
        let thinking = match (model.template.thinking_markers(), in_a_loop.contains("Thought 0.")) {
            (None, _) => "no",
            (Some(_), true) => "yes, kept across calls",
            (Some(_), false) => "yes",
        };
        let tools = format.map_or("plain turns".into(), |format| format!("`{format}`"));
        // `npm run test:models` runs these weights.
        let tested = if name == "smollm2" { "weights" } else { "template" };
        table += &format!("| {family} | {chat} | {cache} | {thinking} | {tools} | {tested} |\n");
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/models.md");
    let page = std::fs::read_to_string(path).unwrap();
    let current = format!("{}{MARK}{table}", page.split(MARK).next().unwrap());
    if std::env::var_os("LOGITWISE_UPDATE").is_some() {
        std::fs::write(path, current).unwrap();
    } else {
        assert_eq!(page, current, "run LOGITWISE_UPDATE=1 npm test -- templates");
    }
}
