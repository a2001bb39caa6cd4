//! Renders a conversation whose last message the model is to go on with.

use super::fit::Fitter;
use super::messages::{Message, fault};
use crate::error::{Code, Result};
use crate::reply::format::Thinking;

/// The prompt up to the end of what the last message holds, without the markers that would close it.
pub(super) fn continued(
    mut fitter: Fitter<'_>,
    mut messages: Vec<Message>,
    thinking: Option<&Thinking>,
) -> Result<String> {
    let last = messages.pop().expect("a conversation has a message");
    let index = last.index;
    let refuse =
        |why: &str| fault(Code::Unsupported, index, &format!("cannot be continued, because {why}"));
    if !last.calls.is_empty() {
        return Err(refuse("it ends with a tool call; add the call's result instead"));
    }

    // Templates close every thought, so one that was cut off is written after the prompt for it.
    if let Some(Thinking { start, label, .. }) = thinking
        && last.text.is_empty()
        && !last.reasoning.is_empty()
        && !messages.is_empty()
    {
        fitter.setting.add_generation_prompt = true;
        let prompt = fitter.render(messages)?;
        let is_open = prompt.trim_end().ends_with(format!("{start}{label}").trim_end());
        return Ok(match is_open {
            true => prompt + last.reasoning.trim_start(),
            false => format!("{prompt}{start}{label}{}", last.reasoning),
        });
    }

    // The prompt is cut where this mark comes out.
    let mark = format!("{0}|end|{0}", fitter.separator);
    messages.push(Message { text: format!("{}{mark}", last.text), ..last });
    fitter.setting.add_generation_prompt = false;
    let mut prompt = fitter.render(messages)?;
    let end = prompt.rfind(&mark).ok_or_else(|| refuse("the chat template changes its end"))?;
    prompt.truncate(end);
    Ok(prompt)
}
