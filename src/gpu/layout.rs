//! What the host and the shaders must agree on. It is declared here, and the shaders' side of it
//! is generated.

use std::fmt::Write;

use bytemuck::{Pod, Zeroable};

use crate::kernels::{Dtype, LOWEST_EXPONENT, POLYNOMIAL};
use crate::params::Penalty;

/// The threads of a workgroup, which is also the number of bins and the values of a byte.
pub(super) const THREADS: usize = 256;

/// The tokens that one workgroup covers.
pub(super) const CHUNK: usize = 16 * THREADS;

/// The size of the shaders' `State`.
pub(super) const STATE_BYTES: usize = 32 + 12 * THREADS;

/// Tells an outcome from a buffer that no shader has written.
pub(super) const HAS_RUN: u32 = 0x600D_70CE;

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

shared! {
    /// One question about one row. Fields that end in `_at` or `_end` are offsets in words.
    Job {
        /// Always 0; see `numbers.wgsl`.
        zero,
        /// In elements.
        first_logit,
        dtype,
        token_count,
        keys_at,
        /// 0 for no mask.
        mask_at,
        edits_at,
        edit_count,
        /// Four bits for each stage, the first lowest.
        penalty_order,
        presence,
        frequency,
        repetition,
        inverse_repetition,
        operations_at,
        operations_end,
        /// The operation that decides which tokens become candidates.
        lead_at,
        /// The fewest candidates that will do.
        least_count,
        bins_per_logit,
        draw_low,
        draw_high,
        /// The outcome's token, unless one is drawn.
        given_token,
        outcome_at,
    }
}

shared! {
    Edit {
        /// From the job's first logit.
        index,
        repeated,
        counted,
        bias,
        dry,
        is_banned,
    }
}

shared! {
    Operation {
        kind,
        argument,
        /// The curve's, at this place in the order.
        scale,
    }
}

shared! {
    /// Followed by a token and a logit for each that is reported.
    Outcome {
        has_run,
        /// 0, or the complement of twice the first invalid index, plus one if it is NaN.
        invalid,
        token,
        logit,
        raw_logit,
        peak,
        total_low,
        total_high,
        reported,
    }
}

/// What an [`Operation`] does with its argument.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// No later filter removes any of this many best tokens.
    Protect,
    KeepBest,
    KeepMass,
    KeepWithin,
    Draw,
    /// Lists this many of the best survivors.
    Report,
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

named! {
    /// The shaders' entry points.
    Pass {
        Prepare = "prepare",
        CountBins = "count_bins",
        ChooseBins = "choose_bins",
        Gather = "gather",
        ChooseToken = "choose_token",
        PenaliseInPlace = "penalise_in_place",
    }
}

/// As in `bindings.wgsl`.
#[derive(Clone, Copy)]
pub(super) enum Binding {
    Logits,
    Jobs,
    Words,
    Keys,
    Candidates,
    States,
    Results,
}

/// What a call does with its rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Sample,
    PenaliseInPlace,
}

impl Mode {
    pub fn bindings(self) -> &'static [Binding] {
        use Binding::*;
        match self {
            Self::Sample => &[Logits, Jobs, Words, Keys, Candidates, States, Results],
            Self::PenaliseInPlace => &[Logits, Jobs, Words],
        }
    }
}

impl Binding {
    pub fn is_read_only(self) -> bool {
        matches!(self, Self::Jobs | Self::Words)
    }
}

impl Pass {
    pub fn entry_point(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn mode(self) -> Mode {
        if self == Self::PenaliseInPlace { Mode::PenaliseInPlace } else { Mode::Sample }
    }
}

pub(super) fn stage_code(stage: Penalty) -> u32 {
    stage as u32 + 1
}

/// The whole shader module.
pub(super) fn source() -> String {
    let mut source = String::new();
    let constants = [
        ("THREADS", THREADS as u32),
        ("CHUNK", CHUNK as u32),
        ("HAS_RUN", HAS_RUN),
        ("F32", Dtype::F32 as u32),
        ("BF16", Dtype::Bf16 as u32),
        ("BIAS", stage_code(Penalty::Bias)),
        ("PRESENCE_FREQUENCY", stage_code(Penalty::PresenceFrequency)),
        ("REPETITION", stage_code(Penalty::Repetition)),
        ("DRY", stage_code(Penalty::Dry)),
        ("PROTECT", Kind::Protect as u32),
        ("KEEP_MASS", Kind::KeepMass as u32),
        ("KEEP_WITHIN", Kind::KeepWithin as u32),
        ("DRAW", Kind::Draw as u32),
        ("REPORT", Kind::Report as u32),
        ("EDIT_WORDS", Edit::WORDS as u32),
        ("OPERATION_WORDS", Operation::WORDS as u32),
        ("OUTCOME_WORDS", Outcome::WORDS as u32),
        ("LOWEST_EXPONENT", LOWEST_EXPONENT.to_bits()),
    ];
    for (name, value) in constants {
        let _ = writeln!(source, "const {name} = {value}u;");
    }
    for (power, coefficient) in POLYNOMIAL.iter().enumerate() {
        let _ = writeln!(source, "const POLYNOMIAL_{power} = {}u;", coefficient.to_bits());
    }
    let each = |fields: &[&str], write: &dyn Fn(usize, &str) -> String| -> String {
        fields.iter().enumerate().map(|(index, field)| write(index, field)).collect()
    };
    let structs = [
        ("Job", Job::FIELDS),
        ("Edit", Edit::FIELDS),
        ("Operation", Operation::FIELDS),
        ("Outcome", Outcome::FIELDS),
    ];
    for (name, fields) in structs {
        let _ = writeln!(
            source,
            "struct {name} {{ {} }}",
            each(fields, &|_, field| format!("{field}: u32, "))
        );
    }
    for (function, (name, fields)) in [("load_edit", structs[1]), ("load_operation", structs[2])] {
        let loads = each(fields, &|index, _| format!("words[at + {index}u], "));
        let _ = writeln!(source, "fn {function}(at: u32) -> {name} {{ return {name}({loads}); }}");
    }
    let stores = each(Outcome::FIELDS, &|index, field| {
        format!("results[at + {index}u] = outcome.{field}; ")
    });
    let _ = writeln!(source, "fn store_outcome(at: u32, outcome: Outcome) {{ {stores} }}");
    source + str::from_utf8(&SHADERS).unwrap_or_default()
}

const COMMENTED: &str = concat!(
    include_str!("shaders/bindings.wgsl"),
    include_str!("shaders/numbers.wgsl"),
    include_str!("shaders/logits.wgsl"),
    include_str!("shaders/edits.wgsl"),
    include_str!("shaders/weigh.wgsl"),
    include_str!("shaders/workgroup.wgsl"),
    include_str!("shaders/row.wgsl"),
    include_str!("shaders/survivors.wgsl"),
);

/// Without comments and indentation, which nobody needs to download.
static SHADERS: [u8; strip::<0>().1] = strip().0;

/// The first `N` bytes of the stripped shaders, and how many there are.
const fn strip<const N: usize>() -> ([u8; N], usize) {
    let (mut rest, mut stripped, mut length) = (COMMENTED.as_bytes(), [0; N], 0);
    let (mut in_comment, mut in_indent) = (false, false);
    while let [byte, after @ ..] = rest {
        in_comment = (in_comment || matches!(rest, [b'/', b'/', ..])) && *byte != b'\n';
        in_indent &= *byte == b' ';
        if !in_comment && !in_indent {
            if length < N {
                stripped[length] = *byte;
            }
            length += 1;
        }
        in_indent |= *byte == b'\n';
        rest = after;
    }
    (stripped, length)
}
