//! The formats of tool calls, each as its models' chat templates write it.

use super::format::Part::{Arguments as Args, Id, Name, Optional, QuotedName, Text};
use super::format::{Arguments, Format, Layout, Members, Notation, Part, Quote, Thinking};

/// The known formats. A chat template is matched to the first one whose sign it holds.
pub(crate) const FORMATS: [&Format; 6] = [&GEMMA_4, &LFM_2, &QWEN_XML, &MISTRAL, &HERMES, &LLAMA_3];

/// The ways to mark a thought. A vocabulary is searched for them in this order.
pub(crate) const THINKING: [&Thinking; 3] = [&THINK, &BRACKETED_THINK, &THOUGHT_CHANNEL];

const THINK: Thinking = Thinking { start: "<think>", label: "", end: "</think>" };
const BRACKETED_THINK: Thinking = Thinking { start: "[THINK]", label: "", end: "[/THINK]" };
const THOUGHT_CHANNEL: Thinking =
    Thinking { start: "<|channel>", label: "thought\n", end: "<channel|>" };

const fn single(call: &'static [Part]) -> Layout {
    Layout { before: &[], call, separator: None, after: &[] }
}

const HERMES: Format = Format {
    name: "hermes",
    signs: &["<tool_call>"],
    opener: &["<tool_call>"],
    opens_only_the_reply: false,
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
    signs: &["\"parameters\": dictionary", "Environment: ipython"],
    opener: &["{", "\"name\""],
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
    thinking: THINK,
};

const MISTRAL: Format = Format {
    name: "mistral",
    signs: &["[TOOL_CALLS]"],
    opener: &["[TOOL_CALLS]"],
    opens_only_the_reply: false,
    layouts: &[
        Layout {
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
};

const QWEN_XML: Format = Format {
    name: "qwen-xml",
    signs: &["<function=", "<parameter="],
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
    signs: &["<|tool_call_start|>", "List of tools: "],
    opener: &["<|tool_call_start|>"],
    opens_only_the_reply: false,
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
    thinking: THINK,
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
    signs: &["<|tool_call>"],
    opener: &["<|tool_call>"],
    opens_only_the_reply: false,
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
};
