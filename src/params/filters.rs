//! The list of filters, with what the validator needs to know of each.
//!
//! A filter removes tokens from a step's distribution, or reweighs them. The code that does so is
//! in the module `filter`.

use super::choices::{Named, Stage};
use super::fields::{Field, Settings};

/// A temperature below this is greedy, and one this near to 1 is neutral.
pub(crate) const GREEDY_BELOW: f64 = 1e-6;

/// How a filter relates to the fields of a request.
pub(crate) struct FilterSpec {
    /// The filter's name in `filter_order` and in `Sampler::explain`.
    pub name: &'static str,
    /// The filter is on when any of these fields is not at its default.
    pub enabled_by: &'static [Field],
    /// These fields only adjust the filter. While it is off, they are reset to their defaults.
    pub tuned_by: &'static [Field],
    /// Rewrites other ways to say "off" as the default, so that equivalent requests are equal.
    pub normalise: fn(&mut Settings),
    /// The filter's letter and names in llama.cpp's `samplers` list, if llama.cpp has it.
    pub llama_cpp: Option<(char, &'static [&'static str])>,
    /// Whether the filter can remove the best token, and so matters even before a greedy step.
    pub may_remove_the_best: bool,
}

impl FilterSpec {
    const fn new(name: &'static str, enabled_by: &'static [Field]) -> Self {
        Self {
            name,
            enabled_by,
            tuned_by: &[],
            normalise: |_| {},
            llama_cpp: None,
            may_remove_the_best: false,
        }
    }
}

macro_rules! filters {
    (
        ordered { $($ordered:ident => $ordered_spec:expr,)+ }
        last { $($last:ident => $last_spec:expr,)+ }
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Filter {
            $($ordered,)+
            $($last,)+
        }

        impl Named for Filter {
            const NAMES: &[(Self, &str)] = &[$((Self::$ordered, $ordered_spec.name)),+];
        }

        impl Filter {
            pub const ALL: &[Self] = &[$(Self::$ordered,)+ $(Self::$last),+];
            /// The filters that have no place in `filter_order`. They run after it, and at most one
            /// is on.
            pub const LAST: &[Self] = &[$(Self::$last),+];

            pub fn spec(self) -> &'static FilterSpec {
                match self {
                    $(Self::$ordered => const { &$ordered_spec },)+
                    $(Self::$last => const { &$last_spec },)+
                }
            }
        }
    };
}

// The `ordered` filters stand in the default `filter_order`.
filters! {
    ordered {
        Temperature => FilterSpec {
            normalise: normalise_temperature,
            llama_cpp: Some(('t', &["temperature", "temp"])),
            ..FilterSpec::new(
                "temperature",
                &[Field::Temperature, Field::Greedy, Field::DynatempRange],
            )
        },
        TopNSigma => FilterSpec {
            normalise: normalise_top_n_sigma,
            llama_cpp: Some(('s', &["top_n_sigma"])),
            ..FilterSpec::new("top_n_sigma", &[Field::TopNSigma])
        },
        TopK => FilterSpec {
            normalise: normalise_top_k,
            llama_cpp: Some(('k', &["top_k"])),
            ..FilterSpec::new("top_k", &[Field::TopK])
        },
        TopP => FilterSpec {
            llama_cpp: Some(('p', &["top_p", "nucleus"])),
            ..FilterSpec::new("top_p", &[Field::TopP])
        },
        MinP => FilterSpec {
            llama_cpp: Some(('m', &["min_p"])),
            ..FilterSpec::new("min_p", &[Field::MinP])
        },
        TypicalP => FilterSpec {
            llama_cpp: Some(('y', &["typ_p", "typical_p", "typical", "typ"])),
            may_remove_the_best: true,
            ..FilterSpec::new("typical_p", &[Field::TypicalP])
        },
        EpsilonCutoff => FilterSpec::new("epsilon_cutoff", &[Field::EpsilonCutoff]),
        EtaCutoff => FilterSpec::new("eta_cutoff", &[Field::EtaCutoff]),
        Xtc => FilterSpec {
            tuned_by: &[Field::XtcThreshold],
            llama_cpp: Some(('x', &["xtc"])),
            may_remove_the_best: true,
            ..FilterSpec::new("xtc", &[Field::XtcProbability])
        },
    }
    last {
        Mirostat => FilterSpec {
            tuned_by: &[Field::MirostatTau, Field::MirostatEta],
            ..FilterSpec::new("mirostat", &[Field::Mirostat])
        },
        AdaptiveP => FilterSpec {
            tuned_by: &[Field::AdaptiveDecay],
            normalise: normalise_adaptive_p,
            llama_cpp: Some(('a', &["adaptive_p"])),
            ..FilterSpec::new("adaptive_p", &[Field::AdaptiveTarget])
        },
    }
}

impl Stage for Filter {
    fn fields(self) -> &'static [Field] {
        self.spec().enabled_by
    }
}

fn normalise_temperature(settings: &mut Settings) {
    if (settings.temperature - 1.0).abs() <= GREEDY_BELOW {
        settings.temperature = 1.0;
    } else if settings.temperature < GREEDY_BELOW {
        settings.temperature = 0.0;
    }
}

fn normalise_top_n_sigma(settings: &mut Settings) {
    if settings.top_n_sigma <= 0.0 {
        settings.top_n_sigma = -1.0;
    }
}

fn normalise_top_k(settings: &mut Settings) {
    if settings.top_k <= 0 {
        settings.top_k = -1;
    }
}

fn normalise_adaptive_p(settings: &mut Settings) {
    if settings.adaptive_target < 0.0 {
        settings.adaptive_target = -1.0;
    }
}
