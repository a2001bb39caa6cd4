//! The macro that gives `Params` a getter for each field, and picks the getter's public type.

/// Defines the method that reads a field. Shorthands have none.
macro_rules! getter {
    (Shorthand $($rest:tt)+) => {};
    ($role:ident $(#[$doc:meta])+ $name:ident: $($type:tt)+) => {
        getter! { @view [$(#[$doc])+ $name] $($type)+ }
    };
    (@view $head:tt f64) => { getter! { @define $head f64, |value| *value } };
    (@view $head:tt bool) => { getter! { @define $head bool, |value| *value } };
    (@view $head:tt i64) => { getter! { @define $head usize, |value| super::count(*value) } };
    (@view $head:tt Cap) => {
        getter! { @define $head Option<usize>, |cap| (*cap > 0).then(|| super::count(*cap)) }
    };
    (@view $head:tt Option<i64>) => {
        getter! { @define $head Option<usize>, |value| value.map(super::count) }
    };
    (@view $head:tt Logprobs) => {
        getter! { @define $head Option<usize>, |top| top.0.map(super::count) }
    };
    (@view $head:tt Option<String>) => { getter! { @define $head Option<&str>, |text| text.as_deref() } };
    (@view $head:tt Token) => { getter! { @define $head Option<u32>, |token| token.0 } };
    (@view $head:tt Seed) => { getter! { @define $head Option<u64>, |seed| seed.0 } };
    (@view $head:tt Bias) => { getter! { @define $head &[(u32, f64)], |list| &list.0 } };
    (@view $head:tt SequenceBias) => { getter! { @define $head &[(Vec<u32>, f64)], |list| &list.0 } };
    (@view $head:tt Boosts) => { getter! { @define $head &[(String, f64)], |list| &list.0 } };
    (@view $head:tt Prediction) => { getter! { @define $head Option<&str>, |text| text.0.as_deref() } };
    (@view $head:tt Sequences) => { getter! { @define $head &[Vec<u32>], |list| &list.0 } };
    (@view $head:tt TokenSet) => { getter! { @define $head &[u32], |list| &list.0 } };
    (@view $head:tt Allowed) => { getter! { @view $head TokenSet } };
    (@view $head:tt Sequence) => { getter! { @view $head TokenSet } };
    (@view $head:tt Stops) => { getter! { @define $head &[String], |list| &list.0 } };
    (@view $head:tt Breakers) => { getter! { @view $head Stops } };
    (@view $head:tt Words) => { getter! { @view $head Stops } };
    (@view $head:tt Option<RepetitionDetection>) => {
        getter! { @define $head Option<RepetitionDetection>, |loops| *loops }
    };
    (@view $head:tt Choices) => { getter! { @view $head Stops } };
    // JSON is returned as text, which keeps the order of the keys.
    (@view $head:tt Document) => {
        getter! { @define $head Option<String>, |json| json.0.as_ref().map(Json::to_string) }
    };
    (@view $head:tt Tools) => {
        getter! { @define $head Option<String>, |tools| (!tools.0.is_empty()).then(|| tools.to_json().to_string()) }
    };
    (@view $head:tt ToolChoice) => {
        getter! { @define $head String, |choice| { let json = choice.write(); json.as_str().map_or_else(|| json.to_string(), str::to_owned) } }
    };
    (@view $head:tt ToolFormat) => { getter! { @define $head Option<&'static str>, |format| format.0.map(|format| format.name) } };
    (@view $head:tt AnyJson) => { getter! { @view $head Document } };
    (@view $head:tt TemplateArguments) => { getter! { @view $head Document } };
    (@view $head:tt Order<$stage:ident>) => {
        getter! { @define $head Vec<&'static str>, |order| order.0.iter().map(|&stage| super::Named::name(stage)).collect() }
    };
    (@view $head:tt $named:ident) => {
        getter! { @define $head &'static str, |value| super::Named::name(*value) }
    };
    (@define [$(#[$doc:meta])+ $name:ident] $view:ty, |$value:ident| $body:expr) => {
        $(#[$doc])+
        pub fn $name(&self) -> $view {
            let $value = &self.settings().$name;
            $body
        }
    };
}

pub(crate) use getter;
