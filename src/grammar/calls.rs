//! Builds the grammar of a reply with tool calls from the description of its tool format.

use super::cfg::{Cfg, EMPTY, NOTHING, Symbol};
use super::lexicon::Lexicon;
use super::schema;
use crate::constraint::Calls;
use crate::error::Result;
use crate::json::Json;
use crate::params::Field;
use crate::reply::calls::ID_LENGTH;
use crate::reply::channels::{ANSWER_START, THOUGHT_END, THOUGHT_START};
use crate::reply::format::{Layout, Part};
use crate::vocabulary::Vocabulary;

/// The whitespace around calls. Left unbounded, a weak model would never get to the call.
const GAP: &str = r"[ \t\r\n]{0,4}";

struct CallsEmitter<'a> {
    calls: &'a Calls,
    lexicon: Lexicon<'a>,
    cfg: &'a mut Cfg,
    /// The symbol of each tool's arguments, in the order of `calls.tools`.
    arguments: Vec<Symbol>,
}

/// Returns the symbol of the whole reply, which is either tool calls or `answer`. Without an
/// `answer`, free text takes its place.
pub(super) fn translate(
    calls: &Calls,
    answer: Option<Symbol>,
    vocabulary: &Vocabulary,
    cfg: &mut Cfg,
) -> Result<Symbol> {
    let format = calls.format;
    let lexicon = Lexicon { vocabulary };
    let mut arguments = Vec::new();
    for tool in &calls.tools {
        let place = format!("{} #", Json::text(&tool.name).quoted());
        let symbol =
            schema::translate_arguments(&tool.parameters, &place, &format.arguments, lexicon, cfg);
        arguments.push(
            symbol.map_err(|error| {
                error.within(format_args!("tools")).blaming(Field::Tools.name())
            })?,
        );
    }
    let mut emitter = CallsEmitter { calls, lexicon, cfg, arguments };
    let layouts: Vec<Symbol> = format.layouts.iter().map(|layout| emitter.layout(layout)).collect();

    let gap = cfg.regexes.known(GAP);
    let gap = cfg.lexeme(gap);
    let body = cfg.any_of(&layouts);
    let pieces: Vec<Symbol> = format.opener.iter().map(|piece| lexicon.text(piece, cfg)).collect();
    let opener = cfg.sequence(&pieces);
    if format.has_channels {
        let call = cfg.sequence(&[opener, body]);
        return Ok(on_channels(calls, call, answer, lexicon, cfg));
    }
    let block = cfg.sequence(&[opener, body, gap]);
    let more = match calls.may_be_several && !format.opens_only_the_reply {
        true => cfg.repeat(block, 0, None),
        false => EMPTY,
    };
    let after_opener = cfg.sequence(&[body, gap, more]);
    let only_calls = cfg.sequence(&[gap, opener, after_opener]);
    Ok(match answer {
        _ if calls.are_required => only_calls,
        Some(answer) => cfg.any_of(&[answer, only_calls]),
        None => free_text(calls, lexicon, after_opener, cfg),
    })
}

/// Matches a thought, if one is allowed, and then one message: `call` or the answer.
fn on_channels(
    calls: &Calls,
    call: Symbol,
    answer: Option<Symbol>,
    lexicon: Lexicon<'_>,
    cfg: &mut Cfg,
) -> Symbol {
    let mut spelled = |pieces: &[&str]| {
        let symbols: Vec<Symbol> = pieces.iter().map(|piece| lexicon.text(piece, cfg)).collect();
        cfg.sequence(&symbols)
    };
    let [thought_start, thought_end, next_header, answer_start] =
        [&THOUGHT_START[..], &THOUGHT_END[..1], &THOUGHT_END[1..], &ANSWER_START].map(&mut spelled);
    // Each body is a lexeme of its own, which ends where a marker begins.
    let any = cfg.regexes.any_text(0, None);
    let (text, ended_thought) = if lexicon.special(THOUGHT_END[0]).is_some() {
        let text = cfg.lexeme(any);
        (text, cfg.sequence(&[text, thought_end]))
    } else {
        // A marker that is text must be a part of the lexeme, which would otherwise swallow its `<`.
        let parts = [cfg.regexes.without(any, "<|"), cfg.regexes.literal(THOUGHT_END[0])];
        let ended = cfg.regexes.sequence(&parts);
        (cfg.lexeme(parts[0]), cfg.lexeme(ended))
    };
    let thought = cfg.sequence(&[thought_start, ended_thought, next_header]);
    let thought = if calls.may_think { cfg.any_of(&[EMPTY, thought]) } else { EMPTY };
    let answer = cfg.sequence(&[answer_start, answer.unwrap_or(text)]);
    let message = if calls.are_required { call } else { cfg.any_of(&[answer, call]) };
    cfg.sequence(&[thought, message])
}

/// Matches text without an opener, or text up to an opener followed by `after_opener`.
fn free_text(calls: &Calls, lexicon: Lexicon<'_>, after_opener: Symbol, cfg: &mut Cfg) -> Symbol {
    let format = calls.format;
    let name = format.opener.concat();
    let regexes = &mut cfg.regexes;
    let any = regexes.any_text(0, None);
    let before = if format.opens_only_the_reply { regexes.known(r"[ \t\r\n\f]*") } else { any };
    let openers = [&[name.as_str()], format.other_openers].concat();
    let parts = [before, regexes.words(openers), any];
    let opened = regexes.sequence(&parts[..2]);
    let with_opener = regexes.sequence(&parts);
    let plain = regexes.except(any, with_opener);
    let plain = cfg.lexeme(plain);
    let lead = match format.lead.filter(|lead| lexicon.special(lead).is_some()) {
        Some(lead) => {
            let lead = lexicon.text(lead, cfg);
            cfg.any_of(&[EMPTY, lead])
        }
        None => EMPTY,
    };
    let opening = match lexicon.special(&name) {
        Some(_) => [plain, lexicon.text(&name, cfg)],
        None => [lead, cfg.lazy(opened)],
    };
    let calling = cfg.sequence(&[opening[0], opening[1], after_opener]);
    cfg.any_of(&[plain, calling])
}

impl CallsEmitter<'_> {
    fn layout(&mut self, layout: &Layout) -> Symbol {
        let calls: Vec<Symbol> =
            (0..self.arguments.len()).map(|tool| self.parts(layout.call, tool)).collect();
        let call = self.cfg.any_of(&calls);
        if call == NOTHING {
            return NOTHING;
        }
        let more =
            layout.separator.filter(|_| self.calls.may_be_several).map_or(EMPTY, |separator| {
                let parts = [self.cfg.literal(separator), call];
                let next = self.cfg.sequence(&parts);
                self.cfg.repeat(next, 0, None)
            });
        let parts = [self.parts(layout.before, 0), call, more, self.parts(layout.after, 0)];
        self.cfg.sequence(&parts)
    }

    fn parts(&mut self, parts: &[Part], tool: usize) -> Symbol {
        let name = &self.calls.tools[tool].name;
        let symbol = |part: &Part| match part {
            Part::Text(text) => self.lexicon.text(text, self.cfg),
            Part::Name => self.cfg.literal(name),
            Part::QuotedName => self.cfg.literal(&serde_json::Value::from(&**name).to_string()),
            Part::Arguments => self.arguments[tool],
            Part::Id => {
                let id = self.cfg.regexes.known(&format!("[a-zA-Z0-9]{{{ID_LENGTH}}}"));
                self.cfg.lexeme(id)
            }
            Part::Optional(parts) => {
                let parts = self.parts(parts, tool);
                self.cfg.any_of(&[EMPTY, parts])
            }
        };
        let symbols: Vec<Symbol> = parts.iter().map(symbol).collect();
        self.cfg.sequence(&symbols)
    }
}
