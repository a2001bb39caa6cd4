//! Drops the oldest turns of a chat that has outgrown the context.
//!
//! Dropping one turn for each new one would change the prompt's beginning every time, and the whole
//! prompt would be fed again. So when a chat overflows, it is cut to well under half of the room,
//! and the next turns are added to that until it overflows again.
//!
//! The places of those cuts are found by replaying the chat's growth from its first turn. They so
//! depend only on the messages, and a fresh session gives a chat the same prompt as an old one.

use std::ops::Range;

use super::Request;
use crate::error::Result;
use crate::json::Json;

/// The share of the room that the turns before the latest keep at a cut. All of them are fed again,
/// so below a half, a chat feeds less than twice the tokens that it adds.
const KEPT_SHARE: f64 = 0.4;

pub(super) fn role_of(message: &Json) -> &str {
    message.get("role").and_then(Json::as_str).unwrap_or_default()
}

pub(super) fn user_message(text: &str) -> Json {
    Json::object([("role", Json::text("user")), ("content", Json::text(text))])
}

fn is_instruction(message: &Json) -> bool {
    matches!(role_of(message), "system" | "developer")
}

/// A turn is what the user wrote, and every reply, call and result up to the user's next message.
fn turns(messages: &[Json]) -> Vec<Range<usize>> {
    let mut starts = vec![0];
    let mut is_answered = false;
    for (index, message) in
        messages.iter().enumerate().filter(|(_, message)| !is_instruction(message))
    {
        let is_user = role_of(message) == "user";
        // The user may write while a call is waiting for its result.
        let mut later = messages[index..].iter().map(role_of);
        let interrupts = is_user
            && matches!(
                later.find(|role| !["user", "system", "developer"].contains(role)),
                Some("tool" | "function" | "ipython")
            );
        starts.extend((is_user && is_answered && !interrupts).then_some(index));
        is_answered = !is_user;
    }
    let ends = starts[1..].iter().copied().chain([messages.len()]);
    starts.iter().zip(ends).map(|(&start, end)| start..end).collect()
}

/// The first turn to keep, given the size of each turn and the room for all of them.
fn first_kept(sizes: &[usize], room: usize) -> usize {
    let (mut first, mut held) = (0, 0);
    for (turn, size) in sizes.iter().enumerate() {
        if held + size > room {
            while first < turn && (held as f64 > KEPT_SHARE * room as f64 || held + size > room) {
                held -= sizes[first];
                first += 1;
            }
        }
        held += size;
    }
    first
}

/// The request with the messages that stay, if its prompt may have `most` tokens. `count` gives the
/// length of a request's prompt. The last turn always stays, so the result may still be too long.
pub(super) fn without_oldest(
    request: &Request,
    most: usize,
    count: &mut dyn FnMut(&Request) -> Result<usize>,
) -> Result<Request> {
    let messages = request.messages.items();
    let turns = turns(messages);
    let mut size_of = |base: &Request, part: &[Json], are_instructions: bool| {
        let own = part.iter().filter(|message| is_instruction(message) == are_instructions);
        let alone = base.with_messages(own.cloned().chain([user_message(".")]).collect());
        count(&Request { continue_final_message: false, ..alone })
    };
    // A turn is measured without the tools, which would be rendered anew for each.
    let bare = Request { tools: Vec::new(), ..request.with_messages(Vec::new()) };
    let (empty, fixed) = (size_of(&bare, &[], false)?, size_of(request, messages, true)?);
    // A turn that cannot stand alone holds the result of an earlier call, and is left uncounted.
    let size = |turn: &Range<usize>| {
        size_of(&bare, &messages[turn.clone()], false).unwrap_or(0).saturating_sub(empty)
    };
    let sizes: Vec<usize> = turns.iter().map(size).collect();

    let from = |turn: usize| {
        let stays = |(index, message): &(usize, &Json)| {
            *index >= turns[turn].start || is_instruction(message)
        };
        request.with_messages(
            messages.iter().enumerate().filter(stays).map(|kept| kept.1.clone()).collect(),
        )
    };
    // The sizes are estimates, because a template may write a turn differently in its real place.
    let mut first = first_kept(&sizes, most.saturating_sub(fixed));
    while first + 1 < turns.len() && !count(&from(first)).is_ok_and(|length| length <= most) {
        first += 1;
    }
    Ok(from(first))
}
