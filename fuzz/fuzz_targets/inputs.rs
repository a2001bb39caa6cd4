//! Feeds each parser, and then samples with whatever it accepted. The first byte says which:
//! `p` parameters, `t` tokenizer.json, `g` GBNF, `s` a structural tag, `r` saved state, `k` JSON
//! with any keys, `c` a chat's messages, `e` a request to edit, and a digit a model's reply in that tool format.

#![no_main]

use std::sync::LazyLock;

use logitwise::{BeamSearch, ChatTemplate, Grammars, Params, Sampler, SamplerOptions, Vocabulary};

const SIZE: usize = 260;
const FORMATS: [&str; 8] =
    ["hermes", "llama3", "mistral", "qwen-xml", "lfm2", "gemma4", "phi", "harmony"];

static OPTIONS: LazyLock<SamplerOptions> = LazyLock::new(|| {
    let words = ["</s>", "<|call|>", "<think>", "</think>"].map(|word| word.into());
    let vocabulary =
        Vocabulary::from_tokens((0..=255).map(|byte| vec![byte]).chain(words), &[256, 257])
            .unwrap();
    SamplerOptions::new(SIZE).prompt(&[1, 2, 1]).grammars(&Grammars::new(&vocabulary).unwrap())
});

fn run(params: &Params) {
    assert_eq!(Params::from_json(params.to_json()).unwrap().to_json(), params.to_json());
    let row: Vec<f32> = (0..SIZE).map(|id| (id * 37 % 11) as f32).collect();
    if let Ok(mut sampler) = Sampler::with_options(params, &OPTIONS) {
        let steps: Vec<_> = (0..6).map_while(|_| sampler.sample(&row).ok()).collect();
        sampler.rollback(steps.len()).unwrap();
        steps.iter().for_each(|step| assert_eq!(&sampler.sample(&row).unwrap(), step));
    } else if let Ok(mut beams) = BeamSearch::new(params, &OPTIONS) {
        for _ in 0..2 {
            let rows = row.repeat(beams.running().len());
            let _ = beams.step(&rows);
        }
    }
}

fn stream(vocabulary: &Vocabulary) {
    let params = Params::builder().skip_special_tokens(false).stop(["é "]).build().unwrap();
    let mut sampler = Sampler::with_options(
        &params,
        &SamplerOptions::new(vocabulary.size()).vocabulary(vocabulary),
    )
    .unwrap();
    let text: String = (0..64)
        .map_while(|token| sampler.accept(token).ok())
        .map(|step| String::from(step.text))
        .collect();
    assert_eq!(text + &sampler.finish(), sampler.text());
}

/// Whatever a model writes, the reply only grows, and without a call it keeps all the text.
fn reply(format: &str, written: &[u8]) {
    let vocabulary = Vocabulary::from_tokens((0..=255).map(|byte| vec![byte]), &[]).unwrap();
    let params = Params::builder().tool_format(format).build().unwrap();
    let options = SamplerOptions::new(256).vocabulary(&vocabulary);
    let mut sampler = Sampler::with_options(&params, &options).unwrap();
    let mut before = sampler.reply();
    for byte in written.iter().take(600).map(Some).chain([None]) {
        match byte {
            Some(&byte) => drop(sampler.accept(byte.into()).unwrap()),
            None => drop(sampler.finish()),
        }
        let now = sampler.reply();
        assert!(now.text.starts_with(&before.text) && now.reasoning.starts_with(&before.reasoning));
        assert!(now.tool_calls.starts_with(&before.tool_calls));
        before = now;
    }
    assert!(before.tool_calls.iter().all(|call| call.arguments.is_object()));
    let may_think = format == "harmony"
        || ["<think>", "[THINK]", "<|channel>"].iter().any(|start| sampler.text().contains(start));
    assert!(may_think || !before.tool_calls.is_empty() || before.text == sampler.text());
}

/// A grammar for any JSON takes a text only if parsing it loses no value.
fn keys(written: &[u8]) {
    let params =
        Params::builder().json_schema("{}").eos_token_id([256]).think_first(false).build().unwrap();
    let mut sampler = Sampler::with_options(&params, &OPTIONS).unwrap();
    let tokens: Vec<u32> = written.iter().take(200).map(|&byte| byte.into()).chain([256]).collect();
    if sampler.reset(&tokens).is_ok() {
        let value: logitwise::serde_json::Value = sampler.text().parse().unwrap_or_default();
        // Outside strings, each member has one colon. So both texts have as many, but for escapes.
        let colons = |text: &str| text.matches(':').count();
        assert!(value.is_null() || colons(&value.to_string()) >= colons(sampler.text()));
    }
}

/// Whatever the messages hold, the template's one control token is the only one in the prompt.
fn chat(messages: &str) {
    static TEMPLATE: LazyLock<ChatTemplate> = LazyLock::new(|| {
        let source = "{% for m in messages %}{{ m.name }}{{ m.content | trim }}{% endfor %}</s>";
        ChatTemplate::new(source, &Vocabulary::from_tokens(["</s>"], &[0]).unwrap(), &[]).unwrap()
    });
    if let Ok(prompt) = TEMPLATE.prompt(messages, &Params::default()) {
        assert_eq!(prompt.encode(|text| Ok(vec![0; text.matches("</s>").count()])).unwrap(), [0]);
    }
}

/// Whatever an edit returns can be read again.
fn edit(text: &str) {
    let options = logitwise::ParseOptions::new();
    for (field, value) in [("temperature", Some("0.5")), ("stop", Some("[\"a\"]")), ("top_k", None)]
    {
        if let Ok(edited) = logitwise::edit_request(text, field, value, &options) {
            logitwise::outline_request(&edited, &options).unwrap();
        }
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((kind, input)) = data.split_first() else { return };
    let (text, constrained) =
        (String::from_utf8_lossy(input), Params::builder().eos_token_id([256]).seed(1));
    let _ = match kind {
        b't' => Vocabulary::from_tokenizer_json(input).map(|vocabulary| stream(&vocabulary)),
        b'g' => constrained.ebnf(&text).build().map(|params| run(&params)),
        b's' => constrained.structural_tag(&text).build().map(|params| run(&params)),
        b'r' => Sampler::restore(input, &OPTIONS).map(drop),
        b'e' => return edit(&text),
        b'k' => return keys(input),
        b'c' => return chat(&text),
        b'0'..=b'7' => return reply(FORMATS[usize::from(kind - b'0')], input),
        _ => Params::from_json(input).map(|params| run(&params)),
    };
});
