//! Collects what a grammar engine needs to know of a request.

use crate::json::Json;
use crate::params::{ClosedObjects, Field, Params, ToolChoice, Whitespace};
use crate::reply::Tool;
use crate::reply::format::Format;

/// The part of a request that decides its grammar. It is also the key of the engine's cache.
#[derive(Clone, PartialEq)]
pub(crate) struct GrammarSpec {
    /// A grammar field, with its canonical value.
    pub answer: Option<(Field, Json)>,
    pub calls: Option<Calls>,
    pub whitespace: Whitespace,
    pub closed_objects: ClosedObjects,
    pub closes_at_limit: bool,
    /// It is left out unless a schema has quotes, so that the grammar stays cached.
    pub quote_source: Option<String>,
}

/// The tool calls that a grammar must allow.
#[derive(Clone, PartialEq)]
pub(crate) struct Calls {
    pub format: &'static Format,
    /// The tools that may be called. The list may be empty.
    pub tools: Vec<Tool>,
    pub are_required: bool,
    pub may_be_several: bool,
    /// Whether a thought may come first, in a format whose grammar has to spell it.
    pub may_think: bool,
}

impl GrammarSpec {
    pub fn of(params: &Params) -> Option<Self> {
        let settings = params.settings();
        let choice = &settings.tool_choice;
        let is_chosen = |tool: &&Tool| match choice {
            ToolChoice::Named(name) => tool.name == *name,
            _ => *choice != ToolChoice::None,
        };
        // On channels, even a plain answer needs its header.
        let is_needed = |format: &&Format| {
            params.calling().is_some() || (format.has_channels && params.grammar().is_some())
        };
        let calls = settings.tool_format.0.filter(is_needed).map(|format| Calls {
            format,
            tools: settings.tools.0.iter().filter(is_chosen).cloned().collect(),
            are_required: choice.demands_a_call(),
            may_be_several: settings.parallel_tool_calls && !matches!(choice, ToolChoice::Named(_)),
            may_think: format.has_channels && settings.think_first,
        });
        let answer = params.grammar().map(|field| (field, settings.json(field)));
        (answer.is_some() || calls.is_some()).then_some(Self {
            answer,
            calls,
            whitespace: settings.json_whitespace,
            closed_objects: settings.closed_objects,
            closes_at_limit: settings.close_at_limit,
            quote_source: settings.quote_source.clone().filter(|_| params.quoting().is_some()),
        })
    }
}

/// In the npm package, a spec crosses to the engine's own wasm as JSON.
#[cfg(all(target_arch = "wasm32", any(feature = "js", feature = "js-grammar")))]
mod crossing {
    use super::*;
    use crate::params::{Named, Tools};

    impl GrammarSpec {
        #[cfg(feature = "js")]
        pub fn to_json(&self) -> Json {
            let calls = |calls: &Calls| {
                Json::object([
                    ("format", Json::text(calls.format.name)),
                    ("tools", Tools(calls.tools.clone()).to_json()),
                    ("areRequired", Json::Bool(calls.are_required)),
                    ("mayThink", Json::Bool(calls.may_think)),
                    ("mayBeSeveral", Json::Bool(calls.may_be_several)),
                ])
            };
            let (field, source) = self.answer.clone().unwrap_or((Field::Choice, Json::Null));
            Json::object([
                ("whitespace", Json::text(self.whitespace.name())),
                ("closedObjects", Json::text(self.closed_objects.name())),
                ("closesAtLimit", Json::Bool(self.closes_at_limit)),
                ("quoteSource", self.quote_source.as_deref().map_or(Json::Null, Json::text)),
                ("calls", self.calls.as_ref().map_or(Json::Null, calls)),
                (field.name(), source),
            ])
        }

        #[cfg(feature = "js-grammar")]
        pub fn from_json(json: &Json) -> Self {
            let answer = |field: Field| Some((field, json.get(field.name())?.clone()));
            let calls = |calls: &Json| {
                Some(Calls {
                    format: crate::params::tools::ToolFormat::named(calls.get("format")?.as_str()?)
                        .0?,
                    tools: Tools::from_json(calls.get("tools")?).ok()?.0,
                    are_required: calls.get("areRequired") == Some(&Json::Bool(true)),
                    may_think: calls.get("mayThink") == Some(&Json::Bool(true)),
                    may_be_several: calls.get("mayBeSeveral") == Some(&Json::Bool(true)),
                })
            };
            let whitespace = json.get("whitespace").and_then(|name| Whitespace::named(name).ok());
            let closed = json.get("closedObjects").and_then(|name| ClosedObjects::named(name).ok());
            Self {
                closed_objects: closed.unwrap_or(ClosedObjects::None),
                closes_at_limit: json.get("closesAtLimit") == Some(&Json::Bool(true)),
                quote_source: json.get("quoteSource").and_then(Json::as_str).map(str::to_owned),
                answer: Field::GRAMMARS.into_iter().find_map(answer),
                calls: json.get("calls").and_then(calls),
                whitespace: whitespace.unwrap_or(Whitespace::Flexible),
            }
        }
    }
}
