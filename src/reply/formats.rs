//! The formats of tool calls, each as its models' chat templates write it.

use super::format::Part::{Arguments as Args, Id, Name, Optional, QuotedName, Text};
use super::format::{Arguments, Format, Layout, Members, Notation, Part, Quote, Thinking};

/// The known formats. A chat template is matched to the first one that fits it.
pub(crate) const FORMATS: [&Format; 8] =
    [&GEMMA_4, &LFM_2, &MISTRAL, &HERMES, &QWEN_XML, &LLAMA_3, &HARMONY, &PHI];

/// The ways to mark a thought. A vocabulary is searched for them in this order.
pub(crate) const THINKING: [&Thinking; 3] = [&THINK, &BRACKETED_THINK, &THOUGHT_CHANNEL];

const THINK: Thinking = Thinking { start: "<think>", label: "", end: "</think>" };
const BRACKETED_THINK: Thinking = Thinking { start: "[THINK]", label: "", end: "[/THINK]" };
const THOUGHT_CHANNEL: Thinking =
    Thinking { start: "<|channel>", label: "thought\n", end: "<channel|>" };

const fn single(call: &'static [Part]) -> Layout {
    Layout { before: &[], call, separator: None, after: &[] }
}

pub(crate) const HERMES: Format = Format {
    name: "hermes",
    opener: &["<tool_call>"],
    other_openers: &[],
    lead: None,
    has_channels: false,
    opens_only_the_reply: false,
    has_tools_in_system: false,
    layouts: &[single(&[
        Text("\n{"),
        Text("\"name\""),
        Text(": "),
        QuotedName,
        Text(", "),
        Text("\"arguments\""),
        Text(": "),
        Args,
        Text("}\n"),
        Text("</tool_call>"),
    ])],
    arguments: Arguments::Json,
    markers: &["<tool_call>", "</tool_call>"],
    thinking: THINK,
};

const LLAMA_3: Format = Format {
    name: "llama3",
    opener: &["{", "\"name\""],
    other_openers: &[
        "{\"type\": \"function\", \"name\"",
        "{\n  \"name\"",
        "{\n    \"name\"",
        "{\n  \"type\": \"function\",\n  \"name\"",
        "{\n    \"type\": \"function\",\n    \"name\"",
    ],
    lead: Some("<|python_tag|>"),
    opens_only_the_reply: true,
    layouts: &[single(&[
        Text(": "),
        QuotedName,
        Text(", "),
        Text("\"parameters\""),
        Text(": "),
        Args,
        Text("}"),
    ])],
    arguments: Arguments::Json,
    markers: &[],
    ..HERMES
};

const MISTRAL: Format = Format {
    name: "mistral",
    opener: &["[TOOL_CALLS]"],
    layouts: &[
        Layout {
            before: &[Optional(&[Text(" ")]), Text("[")],
            call: &[
                Text("{"),
                Text("\"name\""),
                Text(": "),
                QuotedName,
                Text(", "),
                Text("\"arguments\""),
                Text(": "),
                Args,
                Optional(&[Text(", "), Text("\"id\""), Text(": "), Text("\""), Id, Text("\"")]),
                Text("}"),
            ],
            separator: Some(", "),
            after: &[Text("]")],
        },
        single(&[Name, Optional(&[Text("[CALL_ID]"), Id]), Text("[ARGS]"), Args]),
    ],
    arguments: Arguments::Json,
    markers: &["[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"],
    thinking: BRACKETED_THINK,
    ..HERMES
};

const QWEN_XML: Format = Format {
    name: "qwen-xml",
    layouts: &[single(&[
        Text("\n<function="),
        Name,
        Text(">\n"),
        Args,
        Text("\n"),
        Text("</tool_call>"),
    ])],
    arguments: Arguments::Untyped(
        &Members {
            open: "",
            before_key: "<parameter=",
            colon: ">",
            after_value: "\n",
            comma: "",
            close: "</function>",
            not_in_keys: ">\n",
            is_sorted: false,
        },
        ["\n", "\n</parameter>"],
    ),
    ..HERMES
};

const LFM_2: Format = Format {
    name: "lfm2",
    opener: &["<|tool_call_start|>"],
    layouts: &[Layout {
        before: &[Text("[")],
        call: &[Name, Args],
        separator: Some(", "),
        after: &[Text("]"), Text("<|tool_call_end|>")],
    }],
    arguments: Arguments::Typed(
        &Members {
            open: "(",
            before_key: "",
            colon: "=",
            after_value: "",
            comma: ", ",
            close: ")",
            not_in_keys: "=(),\n",
            is_sorted: false,
        },
        &Notation {
            quotes: &[Quote::Escaped('"'), Quote::Escaped('\'')],
            objects: None,
            has_python_words: true,
        },
    ),
    markers: &["<|tool_call_start|>", "<|tool_call_end|>"],
    ..HERMES
};

const GEMMA_4_OBJECTS: Members = Members {
    open: "{",
    before_key: "",
    colon: ":",
    after_value: "",
    comma: ",",
    close: "}",
    not_in_keys: ":{},<\n",
    is_sorted: true,
};

const GEMMA_4: Format = Format {
    name: "gemma4",
    opener: &["<|tool_call>"],
    layouts: &[single(&[Text("call:"), Name, Args, Text("<tool_call|>")])],
    arguments: Arguments::Typed(
        &GEMMA_4_OBJECTS,
        // Templates before July 2026 write null as `None`.
        &Notation {
            quotes: &[Quote::Raw("<|\"|>")],
            objects: Some(&GEMMA_4_OBJECTS),
            has_python_words: true,
        },
    ),
    markers: &["<|tool_call>", "<tool_call|>", "<|\"|>"],
    thinking: THOUGHT_CHANNEL,
    ..HERMES
};

pub(crate) const HARMONY: Format = Format {
    name: "harmony",
    opener: &["<|channel|>", "commentary to=functions."],
    has_channels: true,
    layouts: &[single(&[
        Name,
        Text(" "),
        Text("<|constrain|>"),
        Text("json"),
        Text("<|message|>"),
        Args,
    ])],
    markers: &["<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"],
    thinking: Thinking { start: "<|channel|>analysis<|message|>", label: "", end: "<|end|>" },
    ..HERMES
};

const PHI: Format = Format {
    name: "phi",
    opener: &["<|tool_call|>"],
    has_tools_in_system: true,
    layouts: &[Layout {
        before: &[Text("[")],
        call: &[
            Text("{"),
            Text("\"name\""),
            Text(": "),
            QuotedName,
            Text(", "),
            Text("\"arguments\""),
            Text(": "),
            Args,
            Text("}"),
        ],
        separator: Some(", "),
        after: &[Text("]"), Text("<|/tool_call|>")],
    }],
    markers: &["<|tool_call|>", "<|/tool_call|>"],
    ..HERMES
};
