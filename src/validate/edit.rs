//! The calls with which a settings form reads and changes a request's text.

use super::ParseOptions;
use crate::error::Result;
use crate::params::{Editor, Outline};

/// Sets one canonical field in a request's text, and leaves the rest of the text as it is.
///
/// `value` is JSON, and `None` takes the field out. It is written under the name, in the place and
/// on the scale that the request's engine reads. A value that is out of range is written too, for
/// [`validate_params`](crate::validate_params) to report. Of the options, the dialect and the
/// vocabulary are used.
///
/// ```
/// use logitwise::{ParseOptions, edit_request};
///
/// let ollama = r#"{"model": "m", "options": {"num_ctx": 4096}}"#;
/// let edited = edit_request(ollama, "max_new_tokens", Some("64"), &ParseOptions::new())?;
/// assert_eq!(edited, r#"{"model": "m", "options": {"num_ctx": 4096, "num_predict": 64}}"#);
/// # Ok::<(), logitwise::Error>(())
/// ```
///
/// # Errors
///
/// Fails if the text or the value is not JSON, or if `field` is no canonical field. It fails with
/// [`Unsupported`](crate::Code::Unsupported) if the dialect cannot hold the value, or only by
/// changing another setting.
pub fn edit_request(
    text: &str,
    field: &str,
    value: Option<&str>,
    options: &ParseOptions<'_>,
) -> Result<String> {
    Editor::new(text, &options.read)?.edit(field, value)
}

/// Lists the settings that a request's text writes, and the line of each key.
///
/// # Errors
///
/// Fails if the text is not a JSON object, or names another dialect than the options do.
pub fn outline_request(text: &str, options: &ParseOptions<'_>) -> Result<Outline> {
    Editor::new(text, &options.read).map(|editor| editor.outline())
}
