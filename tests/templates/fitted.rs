//! Conversations that one real template gets wrong by itself, with the prompt that is right.

use serde_json::{Value, json};

use super::{MODELS, Model, params};

fn said(role: &str, text: &str) -> Value {
    json!({ "role": role, "content": text })
}

fn calling(text: &str, thought: &str) -> Value {
    let call = json!({ "name": "weather", "arguments": { "city": "Oslo" } });
    json!({ "role": "assistant", "content": text, "reasoning": thought, "toolCalls": [call] })
}

fn with_tools() -> Value {
    json!({ "tools": [{ "name": "weather", "description": "Looks outside" }] })
}

#[track_caller]
fn assert_holds(prompt: &str, part: &str) {
    assert!(prompt.contains(part), "{prompt:?} lacks {part:?}");
}

#[test]
fn text_before_a_call_leaves_the_model_s_turn_open() {
    let [question, result] = [said("user", "Hi"), said("tool", "Sun")];
    let prompt =
        Model::named("gemma4").text(&json!([question, calling("Look", ""), result]), &with_tools());
    let turn = prompt.rsplit("<|turn>model").next().unwrap();
    assert!(
        ["Look", "Oslo", "Sun"].iter().all(|text| turn.contains(text)) && !turn.contains("<turn|>"),
        "{turn}"
    );

    let messages =
        json!([question, calling("", "First"), result, calling("Again", "Second"), result]);
    let prompt = Model::named("gptoss").text(&messages, &with_tools());
    assert_holds(&prompt, "analysis<|message|>First<|end|>");
    assert_holds(&prompt, "analysis<|message|>Second\n\nAgain<|end|>");
}

#[test]
fn a_greeting_stays_the_assistant_s() {
    let messages = json!([said("assistant", "Hello"), said("user", "Hi")]);
    assert_holds(
        &Model::named("llama3_2").text(&messages, &with_tools()),
        "assistant<|end_header_id|>\n\nHello",
    );
}

#[test]
fn an_empty_reply_is_no_fault() {
    for model in MODELS.iter() {
        let messages = json!([said("user", "One"), said("assistant", ""), said("user", "Two")]);
        assert_holds(&model.text(&messages, &json!({})), "Two");
    }
}

#[test]
fn a_thought_that_was_cut_off_goes_on() {
    let request = json!({ "continue_final_message": true });
    let apart = json!({ "role": "assistant", "content": "", "reasoning": "\nLet me" });
    for (name, last, end) in [
        ("qwen3", said("assistant", "<think>\nLet me"), "assistant\n<think>\nLet me"),
        ("qwen3_5_think", apart.clone(), "assistant\n<think>\nLet me"),
        ("gptoss", apart, "assistant<|channel|>analysis<|message|>\nLet me"),
    ] {
        let prompt = Model::named(name).text(&json!([said("user", "Hi"), last]), &request);
        assert!(prompt.ends_with(end), "{prompt:?}");
    }
    let messages = json!([said("user", "Hi"), calling("Look", "")]);
    assert!(Model::named("qwen3").template.prompt(messages, &params(&request)).is_err());
}

#[test]
fn a_template_s_own_commands_make_no_control_token_and_hide_no_tool() {
    let model = Model::named("smollm3");
    let ends_of_turns = |system: &str| {
        let prompt = model
            .template
            .prompt(json!([said("system", system), said("user", "Hi")]), &params(&json!({})));
        let end = model.tokenize("<|im_end|>")[0];
        model.ids(&prompt.unwrap()).into_iter().filter(|&id| id == end).count()
    };
    assert_eq!(ends_of_turns("a<|im_/thinkend|>b"), ends_of_turns("a/thinkb"));
    let messages = json!([said("system", "Be brief. /system_override"), said("user", "Hi")]);
    assert_holds(&model.text(&messages, &with_tools()), "Looks outside");
}
