//! What the host and the shaders must agree on. It is declared here, and the shaders' side of it
//! is generated.

use std::fmt::Write;

use bytemuck::{Pod, Zeroable};

use crate::kernels::{Dtype, LOWEST_EXPONENT, POLYNOMIAL, WEIGHTLESS_DEPTH};
use crate::params::Penalty;

/// The threads of a workgroup, and so its bins: the most that compatibility mode allows.
pub(super) const THREADS: usize = 128;

/// The tokens that one thread covers: a word of a mask, and a cache line of `f32` on most GPUs.
pub(super) const BLOCK: usize = 32;

/// No token, or no place to write one.
pub(super) const NONE: u32 = u32::MAX;

/// Tells an outcome from a buffer that no shader has written.
pub(super) const HAS_RUN: u32 = 0x600D_70CE;

/// The penalties' two windows, as bits.
pub(super) const REPETITION_WINDOW: u32 = 1;
pub(super) const FREQUENCY_WINDOW: u32 = 2;

/// The blocks that cover a row, wherever in a quad it begins.
pub(super) fn blocks(token_count: usize) -> usize {
    (token_count + 3).div_ceil(BLOCK)
}

/// The size of a job's tables, which `row.wgsl` divides.
pub(super) fn table_words(blocks: usize) -> usize {
    (5 + BLOCK) * blocks
}

/// A job's part of the board, the buffer of atomics that threads share, begins with these named
/// fields, each of so many words. They start at zero.
const NOTES: [(&str, usize); 9] = [
    ("PEAK", 1),
    // The complement of the first invalid index.
    ("INVALID", 1),
    ("LISTED", 1),
    ("REPORTED", 1),
    ("WAS_CUT_SHORT", 1),
    ("CUT", 2),
    // The lowest and the highest key of the band in which the nucleus ends.
    ("BAND", 2),
    ("BAND_GOAL", 2),
    ("BINS", 2 * THREADS),
];

/// The notes, and a word of touched tokens for each block.
pub(super) fn board_words(blocks: usize) -> usize {
    NOTES.iter().map(|note| note.1).sum::<usize>() + blocks
}

/// A struct of 32-bit words. Floats are held as their bits.
macro_rules! shared {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, Pod, Zeroable)]
        #[repr(C)]
        pub(super) struct $name {
            $($(#[$field_doc])* pub $field: u32,)+
        }

        impl $name {
            const FIELDS: &[&str] = &[$(stringify!($field)),+];
            pub const WORDS: usize = Self::FIELDS.len();
        }
    };
}

/// An enum whose variants the shaders know by the names given.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum $name {
            $($(#[$variant_doc])* $variant,)+
        }

        impl $name {
            pub const ALL: [(Self, &str); [$($text),+].len()] = [$((Self::$variant, $text)),+];
        }
    };
}

shared! {
    /// What the jobs of one group share. Fields that end in `_at` or `_end` are offsets in words.
    Call {
        /// This is copied to the first word of the results, to tell them from an earlier call's.
        stamp,
        /// Always 0; see `numbers.wgsl`.
        zero,
        dtype,
        /// The elements from the start of the binding to the start of the group's span.
        origin,
        whole_vectors,
        operations_at,
        lists_at,
        ids_at,
    }
}

shared! {
    /// One draw, report or set of penalties for one row. An offset of 0 into the ledger means none.
    Job {
        /// A bit for each pass that it needs.
        passes,
        /// In elements, from the start of the group's span.
        first_logit,
        token_count,
        blocks,
        tables_at,
        board_at,
        list_at,
        mask_at,
        edits_at,
        /// Which of the edits' bans hold in this step.
        bans,
        /// Four bits for each stage, the first lowest.
        penalty_order,
        presence,
        frequency,
        repetition,
        inverse_repetition,
        operations_at,
        operations_end,
        nucleus_scale,
        nucleus_share,
        bins_per_logit,
        draw_scale,
        draw_low,
        draw_high,
        /// Takes the place of the token that is drawn, unless it is `NONE`.
        given_token,
        outcome_at,
        id_at,
        /// The windows in which the device is to count the token.
        entering,
        /// Where it keeps the token for a later step's `leaving_at`.
        recent_at,
        /// The windows that an old token leaves.
        leaving,
        /// That token if the host knows it, and else where the device has kept it.
        leaving_token,
        leaving_at,
    }
}

shared! {
    /// One token's counts, bias, DRY penalty and bans.
    Edit {
        /// The token's index, counted from the job's first logit.
        index,
        repeated,
        counted,
        bias,
        dry,
        /// A bit for each ban that names the token.
        bans,
    }
}

shared! {
    /// One step of a job's program, which `narrow.wgsl` runs.
    Operation {
        source,
        kind,
        argument,
        /// The factor from logits to powers of two, for the temperature at this point of the
        /// program.
        scale,
    }
}

shared! {
    /// A job's result. It is followed by a token and a logit for each token that is reported.
    Outcome {
        has_run,
        /// The index of the first invalid logit, or `NONE`.
        first_invalid,
        invalid_logit,
        token,
        logit,
        raw_logit,
        peak,
        total_low,
        total_high,
        reported,
    }
}

named! {
    /// What an [`Operation`] lists before it runs.
    Source {
        ListAsItIs = "LIST_AS_IT_IS",
        BlockMaxima = "BLOCK_MAXIMA",
        RowFromBound = "ROW_FROM_BOUND",
        RowFromCut = "ROW_FROM_CUT",
    }
}

named! {
    /// What an [`Operation`] does with its argument.
    Kind {
        /// Finds a rank at or above which this many tokens lie.
        Bound = "BOUND",
        /// No filter removes any of this many best tokens.
        Protect = "PROTECT",
        KeepBest = "KEEP_BEST",
        KeepMass = "KEEP_MASS",
        /// Ends the top-p that the passes of `nucleus.wgsl` have begun.
        KeepBand = "KEEP_BAND",
        /// Keeps the logits that are at most this far below the peak.
        KeepWithin = "KEEP_WITHIN",
        /// Writes out this many of the best survivors.
        Report = "REPORT",
        Draw = "DRAW",
    }
}

named! {
    /// The shaders' entry points, in the order in which they run.
    Pass {
        Penalize = "penalize",
        FindMaxima = "find_maxima",
        FillBins = "fill_bins",
        ChooseBand = "choose_band",
        ListBand = "list_band",
        Narrow = "narrow",
        Weigh = "weigh",
        DrawToken = "draw_token",
        PenalizeInPlace = "penalize_in_place",
    }
}

named! {
    /// `bindings.wgsl` says what each holds.
    Binding {
        LogitVectors = "LOGIT_VECTORS",
        LogitWords = "LOGIT_WORDS",
        Plan = "PLAN",
        Ledger = "LEDGER",
        Tables = "TABLES",
        Board = "BOARD",
        Results = "RESULTS",
        LogitsInPlace = "LOGITS_IN_PLACE",
    }
}

/// What a call does with its rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Sample,
    PenalizeInPlace,
}

impl Mode {
    pub fn bindings(self) -> &'static [Binding] {
        use Binding::*;
        match self {
            Self::Sample => &[LogitVectors, LogitWords, Plan, Ledger, Tables, Board, Results],
            Self::PenalizeInPlace => &[Plan, Ledger, LogitsInPlace],
        }
    }
}

impl Binding {
    pub fn is_read_only(self) -> bool {
        matches!(self, Self::LogitVectors | Self::LogitWords | Self::Plan)
    }
}

impl Pass {
    pub fn entry_point(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn bit(self) -> u32 {
        1 << self as u32
    }

    pub fn mode(self) -> Mode {
        if self == Self::PenalizeInPlace { Mode::PenalizeInPlace } else { Mode::Sample }
    }
}

pub(super) fn stage_code(stage: Penalty) -> u32 {
    stage as u32 + 1
}

fn constants() -> Vec<(String, u32)> {
    let mut constants = vec![
        ("THREADS", THREADS as u32),
        ("THREAD_BITS", THREADS.ilog2()),
        ("BLOCK", BLOCK as u32),
        ("QUADS", BLOCK as u32 / 4),
        ("NONE", NONE),
        ("HAS_RUN", HAS_RUN),
        ("REPETITION_WINDOW", REPETITION_WINDOW),
        ("FREQUENCY_WINDOW", FREQUENCY_WINDOW),
        ("F32", Dtype::F32 as u32),
        ("BF16", Dtype::Bf16 as u32),
        ("BIAS", stage_code(Penalty::Bias)),
        ("PRESENCE_FREQUENCY", stage_code(Penalty::PresenceFrequency)),
        ("REPETITION", stage_code(Penalty::Repetition)),
        ("DRY", stage_code(Penalty::Dry)),
        ("LOWEST_EXPONENT", LOWEST_EXPONENT.to_bits()),
        ("WEIGHTLESS_DEPTH", WEIGHTLESS_DEPTH.to_bits()),
        ("NOTE_WORDS", board_words(0) as u32),
    ];
    let mut at = 0;
    for (name, words) in NOTES {
        constants.push((name, at));
        at += words as u32;
    }
    constants.extend(Source::ALL.map(|(source, name)| (name, source as u32)));
    constants.extend(Kind::ALL.map(|(kind, name)| (name, kind as u32)));
    constants.extend(Binding::ALL.map(|(binding, name)| (name, binding as u32)));
    constants.extend(Pass::ALL.map(|(pass, name)| (name, pass.bit())));
    let named = constants.into_iter().map(|(name, value)| (name.to_ascii_uppercase(), value));
    let powers = POLYNOMIAL.iter().enumerate();
    named.chain(powers.map(|(power, c)| (format!("POLYNOMIAL_{power}"), c.to_bits()))).collect()
}

/// Declares a struct, its size, and how to load it from and store it in the array named.
fn declare(source: &mut String, name: &str, fields: &[&str], array: &str) {
    let each = |write: &dyn Fn(usize, &str) -> String| -> String {
        fields.iter().enumerate().map(|(index, field)| write(index, field)).collect()
    };
    let (lower, upper) = (name.to_ascii_lowercase(), name.to_ascii_uppercase());
    let members = each(&|_, field| format!("{field}: u32, "));
    let loads = each(&|index, _| format!("{array}[at + {index}u], "));
    let _ = writeln!(source, "struct {name} {{ {members} }}");
    let _ = writeln!(source, "const {upper}_WORDS = {}u;", fields.len());
    let _ = writeln!(source, "fn load_{lower}(at: u32) -> {name} {{ return {name}({loads}); }}");
    if array != "plan" {
        let stores = each(&|index, field| format!("{array}[at + {index}u] = value.{field}; "));
        let _ = writeln!(source, "fn store_{lower}(at: u32, value: {name}) {{ {stores} }}");
    }
}

/// The whole shader module.
pub(super) fn source() -> String {
    let mut source = String::new();
    for (name, value) in constants() {
        let _ = writeln!(source, "const {name} = {value}u;");
    }
    declare(&mut source, "Call", Call::FIELDS, "plan");
    declare(&mut source, "Job", Job::FIELDS, "plan");
    declare(&mut source, "Operation", Operation::FIELDS, "plan");
    declare(&mut source, "Edit", Edit::FIELDS, "ledger");
    declare(&mut source, "Outcome", Outcome::FIELDS, "results");
    source + SHADERS
}

const SHADERS: &str = concat!(
    include_str!("shaders/bindings.wgsl"),
    include_str!("shaders/numbers.wgsl"),
    include_str!("shaders/logits.wgsl"),
    include_str!("shaders/weigh.wgsl"),
    include_str!("shaders/workgroup.wgsl"),
    include_str!("shaders/edits.wgsl"),
    include_str!("shaders/row.wgsl"),
    include_str!("shaders/list.wgsl"),
    include_str!("shaders/nucleus.wgsl"),
    include_str!("shaders/narrow.wgsl"),
    include_str!("shaders/draw.wgsl"),
    include_str!("shaders/conclude.wgsl"),
);
