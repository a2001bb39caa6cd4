//! The options of a session and of its calls.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use serde_json::Value;

use super::input::Settings;
use crate::constraint::Constraint;
use crate::decode::Draft;
use crate::params::Dialect;
use crate::sampler::Processor;

/// What a session does with a chat that does not fit in the model's context.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overflow {
    /// The call fails with `limit_exceeded`.
    #[default]
    Error,
    /// Whole turns are dropped from the front, until the prompt and the reply fit. The system
    /// messages and the last turn stay.
    DropOldest,
}

pub(super) type OnProgress = Arc<dyn Fn(usize, usize) -> ControlFlow<()> + Send + Sync>;

/// What the app decides, beside a request's settings.
///
/// Given to [`Session::with_options`](super::Session::with_options), they hold for every call.
/// Given to one call, they override the session's, except that both sets of limits hold.
#[derive(Clone, Default)]
#[must_use]
pub struct SessionOptions {
    pub(super) params: Option<Settings>,
    pub(super) limits: Vec<String>,
    pub(super) dialect: Option<Dialect>,
    pub(super) request_id: Option<String>,
    pub(super) schema: Option<Value>,
    pub(super) describes_schema: Option<bool>,
    pub(super) chat_template: Option<String>,
    pub(super) variables: serde_json::Map<String, Value>,
    pub(super) continues: Option<bool>,
    pub(super) draft: Option<Draft>,
    pub(super) fast_forward: Option<bool>,
    pub(super) overflow: Option<Overflow>,
    pub(super) on_progress: Option<OnProgress>,
    pub(super) processors: Vec<Arc<dyn Processor>>,
    pub(super) constraint: Option<Arc<dyn Constraint>>,
}

impl SessionOptions {
    /// No option is set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Settings that lie between the model's config and each request.
    pub fn params(self, params: impl Into<Settings>) -> Self {
        Self { params: Some(params.into()), ..self }
    }

    /// Adds limits that no request can loosen, as JSON: see
    /// [`ParseOptions::limits`](crate::ParseOptions::limits).
    pub fn limits(mut self, json: impl ToString) -> Self {
        self.limits.push(json.to_string());
        self
    }

    /// Reads a request that is given as JSON as this engine would.
    pub fn dialect(self, dialect: Dialect) -> Self {
        Self { dialect: Some(dialect), ..self }
    }

    /// For a request without a seed, the seed is the CRC-32 of this id.
    pub fn request_id(self, request_id: impl Into<String>) -> Self {
        Self { request_id: Some(request_id.into()), ..self }
    }

    /// Constrains the answer to the JSON of a `T`, which [`Choice::parse`](crate::Choice::parse)
    /// then reads.
    pub fn schema<T: schemars::JsonSchema>(self) -> Self {
        Self { schema: Some(super::typed::schema_of::<T>()), ..self }
    }

    /// Whether the model is shown the answer's schema, before the user's last message. By default it
    /// is shown that of [`schema`](Self::schema), and not a request's own `json_schema`.
    pub fn describe_schema(self, is_on: bool) -> Self {
        Self { describes_schema: Some(is_on), ..self }
    }

    /// The Jinja source of a chat template, in place of the model's own.
    pub fn chat_template(self, source: impl Into<String>) -> Self {
        Self { chat_template: Some(source.into()), ..self }
    }

    /// One more variable for the chat template, such as `documents`.
    pub fn template_variable(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Goes on with the last message, which must be the assistant's.
    pub fn continue_reply(self, continues: bool) -> Self {
        Self { continues: Some(continues), ..self }
    }

    /// How many tokens a pass guesses: [`Draft::Auto`], which is the default, or a number, where 0 is
    /// off. The tokens stay the same. It has no effect on a model that returns one row a pass.
    pub fn draft(self, draft: impl Into<Draft>) -> Self {
        Self { draft: Some(draft.into()), ..self }
    }

    /// `false` spends a pass on each token that the grammar has decided.
    pub fn fast_forward(self, is_on: bool) -> Self {
        Self { fast_forward: Some(is_on), ..self }
    }

    /// What to do with a chat that does not fit in the context.
    pub fn overflow(self, overflow: Overflow) -> Self {
        Self { overflow: Some(overflow), ..self }
    }

    /// Is called after each chunk of a prompt, with the tokens that have been fed and all that will
    /// be. `Break` stops the call there, and what was fed stays cached.
    pub fn on_progress(
        self,
        report: impl Fn(usize, usize) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        Self { on_progress: Some(Arc::new(report)), ..self }
    }

    /// Adds a logit processor, after those added before.
    pub fn processor(mut self, processor: impl Processor + 'static) -> Self {
        self.processors.push(Arc::new(processor));
        self
    }

    /// Constrains the output with an engine of the caller's own.
    pub fn constraint(self, constraint: impl Constraint + 'static) -> Self {
        Self { constraint: Some(Arc::new(constraint)), ..self }
    }

    pub(super) fn over(&self, base: &Self) -> Self {
        let (own, base) = (self.clone(), base.clone());
        Self {
            params: own.params.or(base.params),
            limits: [base.limits, own.limits].concat(),
            dialect: own.dialect.or(base.dialect),
            request_id: own.request_id.or(base.request_id),
            schema: own.schema.or(base.schema),
            describes_schema: own.describes_schema.or(base.describes_schema),
            chat_template: own.chat_template.or(base.chat_template),
            variables: base.variables.into_iter().chain(own.variables).collect(),
            continues: own.continues.or(base.continues),
            draft: own.draft.or(base.draft),
            fast_forward: own.fast_forward.or(base.fast_forward),
            overflow: own.overflow.or(base.overflow),
            on_progress: own.on_progress.or(base.on_progress),
            processors: if own.processors.is_empty() { base.processors } else { own.processors },
            constraint: own.constraint.or(base.constraint),
        }
    }
}

impl fmt::Debug for SessionOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionOptions").field("params", &self.params).finish_non_exhaustive()
    }
}
