//! Random conversations on every template: nothing is dropped, and no text becomes a control token.

use fastrand::Rng;
use logitwise::Code;
use serde_json::{Value, json};

use super::{MODELS, Model, params};

/// Writes one conversation. Each text holds a numbered word, by which it is found in the prompt.
struct Writer<'a> {
    rng: Rng,
    markers: &'a [&'a str],
    /// Put after the first character of each marker. With a letter there, the texts spell none.
    infix: &'a str,
    words: usize,
    /// The words that must come in this order, and those that must come somewhere.
    ordered: Vec<String>,
    anywhere: Vec<String>,
}

impl Writer<'_> {
    fn markup(&mut self) -> String {
        let (first, rest) = self.rng.choice(self.markers).unwrap().split_at(1);
        format!("{first}{}{rest}", self.infix)
    }

    fn word(&mut self) -> String {
        self.words += 1;
        format!("Word{}W", self.words)
    }

    fn text(&mut self, is_ordered: bool) -> String {
        let word = self.word();
        let text = format!("Say {}{word} é\"\n{}.", self.markup(), self.markup());
        if is_ordered { &mut self.ordered } else { &mut self.anywhere }.push(word);
        text
    }

    fn content(&mut self, is_ordered: bool) -> Value {
        if self.rng.bool() {
            return json!(self.text(is_ordered));
        }
        // A marker is spelled across the two parts.
        let markup = self.markup();
        let (start, end) = markup.split_at(1);
        let texts = [self.text(is_ordered) + start, format!("{end}{}", self.text(is_ordered))];
        texts.map(|text| json!({ "type": "text", "text": text })).into_iter().collect()
    }

    fn instruction(&mut self) -> Value {
        json!({ "role": self.rng.choice(["system", "developer"]), "content": self.content(false) })
    }

    fn assistant(&mut self, has_text: bool) -> Value {
        let content = if has_text { self.content(true) } else { Value::Null };
        // Without a thought beside it, content with an end marker may be a thinking block.
        let has_thought = self.rng.bool() || content.to_string().contains("think>");
        let thought = has_thought.then(|| format!("Hm {}.", self.markup()));
        json!({ "role": "assistant", "content": content, "reasoning": thought })
    }

    fn calls(&mut self, messages: &mut Vec<Value>) {
        let has_text = self.rng.u8(..3) == 0;
        let mut caller = self.assistant(has_text);
        let (mut calls, mut results) = (Vec::new(), Vec::new());
        for _ in 0..self.rng.usize(1..=3) {
            let id = format!("call_{}", self.word().to_lowercase());
            let place = json!({ "tags": [self.markup()], "is_high": true });
            let arguments = json!({ "city": self.text(false), "note": null, "place": place });
            let function = json!({ "name": "weather", "arguments": arguments.to_string() });
            calls.push(json!({ "id": id, "type": "function", "function": function }));
            let text = self.text(true);
            let content = if self.rng.bool() { json!(text) } else { json!({ "sky": text }) };
            results.push(json!({ "role": "tool", "tool_call_id": id, "content": content }));
        }
        caller["tool_calls"] = calls.into();
        self.rng.shuffle(&mut results);
        messages.push(caller);
        messages.extend(results);
    }

    /// A tool as zod writes it, with a union, a nullable, an untyped enum and a nested object.
    fn tool(&mut self) -> Value {
        let properties = json!({
            "city": { "type": "string", "description": self.markup() },
            "note": { "anyOf": [{ "type": "string" }, { "type": "null" }], "default": null },
            "unit": { "enum": ["C", 1] },
            "kind": { "type": ["string", "number"] },
            "place": { "type": "object", "properties": { "tags": { "type": "array", "items": { "type": "string" } } } },
        });
        let description = self.rng.bool().then(|| self.text(false));
        let parameters =
            json!({ "type": "object", "properties": properties, "required": ["city"] });
        json!({ "name": "weather", "description": description, "parameters": parameters })
    }

    /// Returns the messages and the request. An everyday conversation does not end with a reply.
    fn conversation(&mut self, is_everyday: bool) -> (Value, Value) {
        let has_tools = self.rng.bool();
        let mut messages: Vec<Value> =
            (0..self.rng.usize(..3)).map(|_| self.instruction()).collect();
        if self.rng.u8(..8) == 0 {
            messages.push(self.assistant(true));
        }
        for turns_left in (0..self.rng.usize(1..4)).rev() {
            if self.rng.u8(..8) == 0 {
                messages.push(self.instruction());
            }
            messages.push(json!({ "role": "user", "content": self.content(true) }));
            for _ in 0..self.rng.usize(..3) * usize::from(has_tools) {
                self.calls(&mut messages);
            }
            if (turns_left > 0 && self.rng.u8(..6) > 0) || !is_everyday {
                messages.push(self.assistant(true));
            }
        }
        (messages.into(), json!({ "tools": has_tools.then(|| [self.tool()]) }))
    }
}

/// The control tokens of the prompt, or `None` if the conversation is refused with good reason.
fn control_tokens(model: &Model, seed: u64, infix: &str) -> Result<Option<Vec<u32>>, String> {
    let (ordered, anywhere) = Default::default();
    let mut writer = Writer {
        rng: Rng::with_seed(seed),
        markers: &model.markers,
        infix,
        words: 0,
        ordered,
        anywhere,
    };
    let is_everyday = !seed.is_multiple_of(8);
    let (messages, request) = writer.conversation(is_everyday);
    let prompt = match model.template.prompt(&messages, &params(&request)) {
        Ok(prompt) => prompt,
        Err(error)
            if !is_everyday
                && matches!(error.code(), Code::Unsupported | Code::InvalidTemplate) =>
        {
            return Ok(None);
        }
        Err(error) => return Err(error.to_string()),
    };
    let text = prompt.text();
    if let Some(word) =
        writer.ordered.iter().chain(&writer.anywhere).find(|word| !text.contains(*word))
    {
        return Err(format!("{word} is missing"));
    }
    if !writer.ordered.iter().map(|word| text.find(word)).is_sorted() {
        return Err(format!("the texts are out of order in {text:?}"));
    }
    // A turn is open if the prompt does not end as a finished reply does.
    let finished =
        json!([{ "role": "user", "content": "Hi" }, { "role": "assistant", "content": "Reply" }]);
    let finished = model.text(&finished, &json!({ "add_generation_prompt": false }));
    let end_of_reply = finished.rsplit("Reply").next().unwrap().trim();
    let asked = model.text(&json!([{ "role": "user", "content": "Hi" }]), &json!({}));
    if !asked.trim_end().ends_with(end_of_reply) && text.trim_end().ends_with(end_of_reply) {
        return Err("no turn is open".into());
    }
    Ok(Some(model.ids(&prompt).into_iter().filter(|&id| id >= 256).collect()))
}

#[test]
fn every_text_reaches_the_model_as_text() {
    let cases: u64 = std::env::var("LOGITWISE_CASES").map_or(1, |times| times.parse().unwrap());
    let mut faults = Vec::new();
    for (index, model) in (0..).zip(MODELS.iter()) {
        let fault = (0..24 * cases).map(|case| 1000 * index + case).find_map(|seed| {
            // The same conversation with harmless texts shows which control tokens are the template's.
            match [control_tokens(model, seed, ""), control_tokens(model, seed, "x")] {
                [Err(fault), _] | [_, Err(fault)] => Some((seed, fault)),
                [with_markup, harmless] => (with_markup != harmless)
                    .then(|| (seed, "a text became a control token".into())),
            }
        });
        faults.extend(fault.map(|(seed, fault)| format!("{}, seed {seed}: {fault}", model.name)));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
