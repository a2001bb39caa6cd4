//! The conversation layer on small templates, each with one habit of real ones. `tests/templates`
//! runs the real ones.

use logitwise::{ChatTemplate, Code, Prompt, Result, Vocabulary};

use crate::support::{Value, assert_fails, json, params, test};

const TURNS: &str =
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}</s>{% endfor %}[assistant]";
const ALTERNATING: &str = "{% for m in messages %}\
    {% if m.role != ['user', 'assistant'][loop.index0 % 2] %}{{ raise_exception('Alternate!') }}{% endif %}\
    [{{ m.role }}]{{ m.content }}{% endfor %}";

fn prompt(source: &str, messages: Value, request: Value) -> Result<Prompt> {
    let vocabulary = Vocabulary::from_tokens(["</s>", "<think>", "<table>", "[]"], &[0])?;
    ChatTemplate::new(source, &vocabulary, &[])?.prompt(messages, &params(request))
}

fn text(source: &str, messages: Value) -> String {
    prompt(source, messages, json!({})).unwrap().text()
}

fn said(role: &str, content: impl Into<Value>) -> Value {
    json!({ "role": role, "content": content.into() })
}

/// The texts that the tokenizer is given, without the line break that is put before later ones.
fn pieces(content: &str) -> Vec<String> {
    let mut pieces = Vec::new();
    let record = |text: &str| {
        pieces.extend(Some(text.trim_start().to_owned()).filter(|text| !text.is_empty()));
        Ok(Vec::new())
    };
    prompt(TURNS, json!([said("user", content)]), json!({})).unwrap().encode(record).unwrap();
    pieces
}

#[test]
fn only_a_text_that_spells_a_control_token_is_split() {
    assert_eq!(pieces("<table> [] 1 < 2 𓀀"), ["[user]<table> [] 1 < 2 𓀀</s>[assistant]"]);
    assert_eq!(pieces("a</s><think>𓀀"), ["[user]a<", "/s><", "think>𓀀</s>[assistant]"]);
    assert_eq!(pieces("a</s"), ["[user]a</s", "</s>[assistant]"]);
}

#[test]
fn instructions_reach_a_template_that_has_no_place_for_them() {
    let messages = json!([said("system", "A"), said("developer", "B"), said("user", "C")]);
    assert_eq!(text(ALTERNATING, messages.clone()), "[user]A\n\nB\n\nC");
    let first_only = "{{ messages[0].content }}|{{ messages[-1].content }}";
    assert_eq!(text(first_only, messages), "A\n\nB|C");
}

#[test]
fn results_are_matched_to_their_calls() {
    let call = |id, city| json!({ "id": id, "name": city, "arguments": {} });
    let calls =
        json!({ "role": "assistant", "toolCalls": [call("a", "paris"), call("b", "oslo")] });
    let result = |id, text| json!({ "role": "tool", "tool_call_id": id, "content": text });
    let messages = json!([
        said("user", "?"),
        calls,
        result("b", "snow"),
        result("a", "sun"),
        said("user", "And?")
    ]);
    let expected = "[user]The call of paris is done. Its result: sun\n\
        The call of oslo is done. Its result: snow\nTell me what that means.\n\nAnd?";
    assert!(text(ALTERNATING, messages).ends_with(expected));
    let stray = prompt(TURNS, json!([said("user", "?"), calls, result("c", "rain")]), json!({}));
    assert_fails(stray, Code::InvalidType, "message 2 has the tool_call_id \"c\"");
}

#[test]
fn what_cannot_reach_the_model_is_refused_by_its_place() {
    let second = |source, message| prompt(source, json!([said("user", "A"), message]), json!({}));
    assert_fails(
        second(TURNS, said("user", Value::Null)),
        Code::InvalidType,
        "message 1 has the content null",
    );
    assert_fails(second(TURNS, said("</s>", "B")), Code::InvalidType, "message 1 has the role");
    let image = json!([{ "type": "image_url", "image_url": { "url": "data:" } }]);
    assert_fails(second(TURNS, said("user", image)), Code::Unsupported, "\"image_url\"");
    assert_fails(
        second("{{ messages[0].content }}", said("assistant", "B")),
        Code::Unsupported,
        "message 1 would not reach",
    );
    let approval = json!([said("tool", json!([{ "type": "tool-approval-response" }]))]);
    assert_fails(prompt(TURNS, approval, json!({})), Code::InvalidType, "a message or more");
    assert_fails(prompt(TURNS, json!([]), json!({})), Code::InvalidType, "a message or more");
    assert_fails(second("\n\n{% if %}", said("user", "B")), Code::InvalidTemplate, "line 3");
}

#[test]
fn a_template_saved_on_windows_gives_the_same_prompt() {
    let source = "{% for m in messages %}\n{{ m.content }}\n{% endfor %}\n";
    let saved = format!("\u{FEFF}{}", source.replace('\n', "\r\n"));
    assert_eq!(text(&saved, json!([said("user", "A\r\nB")])), "A\r\nB\n");
}

#[test]
fn a_continued_message_is_left_open() {
    let messages = json!([said("user", "A"), said("assistant", "So, ")]);
    let continued = prompt(TURNS, messages, json!({ "continue_final_message": true }));
    assert_eq!(continued.unwrap().text(), "[user]A</s>[assistant]So, ");
}
