//! Sampling flags for a command line.

use clap::{Arg, ArgMatches, Command};

use super::ParseOptions;
use crate::error::Result;
use crate::json::Json;
use crate::params::fields::Field;
use crate::params::read::entries::Entries;
use crate::params::read::keys::{self, Key};
use crate::params::read::values;
use crate::params::setting::amount;
use crate::params::{Dialect, Params};

const FLAGS: [Field; 12] = [
    Field::NumBeams,
    Field::N,
    Field::Temperature,
    Field::TopK,
    Field::TopP,
    Field::LengthPenalty,
    Field::RepetitionPenalty,
    Field::PresencePenalty,
    Field::FrequencyPenalty,
    Field::Seed,
    Field::EarlyStopping,
    Field::NoRepeatNgramSize,
];

fn flag(field: Field) -> &'static str {
    match field {
        Field::N => "num_return_sequences",
        Field::Seed => "random_seed",
        _ => field.name(),
    }
}

/// TensorRT-LLM's twelve sampling flags, to flatten into a clap parser.
///
/// `--top_k` and `--top-k` both work. A flag that is not given takes the default of the dialect.
/// With [`Dialect::TensorRtLlm`] it takes that of the engine's own scripts: `--top_k` is 1, which
/// is
/// greedy, `--top_p` 0 is off, and `--length_penalty` is 1.
///
/// ```
/// use clap::Parser;
/// use logitwise::{ParseOptions, SamplingArgs};
///
/// #[derive(Parser)]
/// struct Cli {
///     #[command(flatten)]
///     sampling: SamplingArgs,
/// }
///
/// let cli = Cli::parse_from(["app", "--top_k", "40", "--presence-penalty", "-0.5"]);
/// let params = cli.sampling.params(&ParseOptions::new())?;
/// assert_eq!(params.features(), ["top_k", "presence_penalty"]);
/// # Ok::<(), logitwise::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct SamplingArgs {
    given: Vec<(Field, String)>,
}

impl SamplingArgs {
    /// Validates the flags.
    ///
    /// # Errors
    ///
    /// Fails with every fault at once, each naming its flag.
    pub fn params(&self, options: &ParseOptions<'_>) -> Result<Params> {
        self.params_over("{}", options)
    }

    /// Validates a JSON request, such as a parameters file, in which the flags override.
    ///
    /// # Errors
    ///
    /// Fails with every fault at once.
    pub fn params_over(
        &self,
        json: impl AsRef<[u8]>,
        options: &ParseOptions<'_>,
    ) -> Result<Params> {
        let request = values::parse(json.as_ref()).map(|mut request| {
            self.given.iter().for_each(|(field, text)| set(&mut request, *field, Json::text(text)));
            add_script_defaults(&mut request, options);
            request
        });
        super::validated(request, options)
    }
}

/// Adds the defaults of TensorRT-LLM's scripts. They differ from those of its `SamplingParams`,
/// which the dialect follows.
fn add_script_defaults(request: &mut Json, options: &ParseOptions<'_>) {
    let Ok(entries) = Entries::of(request) else { return };
    if entries.dialect(options.read.dialect).ok() != Some(Dialect::TensorRtLlm) {
        return;
    }
    let config =
        options.read.defaults.and_then(|json| values::parse(json).ok()).unwrap_or(Json::Null);
    let config = Entries::of(&config).unwrap_or_default();
    let value = |field| entries.value_of(field).or(config.value_of(field)).and_then(amount);
    let (top_k, top_p) = (value(Field::TopK), value(Field::TopP).unwrap_or(0.0));
    let has_beams = value(Field::NumBeams).is_some_and(|beams| beams > 1.0);
    let defaults = [
        (Field::TopK, (top_k.is_none() && !has_beams).then_some(1)),
        // Only with top-k off too does a top-p of 0 mean greedy.
        (Field::TopP, (top_p == 0.0).then_some(i128::from(top_k != Some(0.0)))),
        (Field::LengthPenalty, value(Field::LengthPenalty).is_none().then_some(1)),
    ];
    for (field, value) in defaults {
        if let Some(value) = value {
            set(request, field, Json::Integer(value));
        }
    }
}

/// Writes a field under its flag's name, in place of whatever the request had for it.
fn set(request: &mut Json, field: Field, value: Json) {
    remove(request, field);
    if let Json::Object(members) = request {
        members.push((flag(field).into(), value));
    }
}

fn remove(request: &mut Json, field: Field) {
    let Json::Object(members) = request else { return };
    members.retain_mut(|(key, value)| match keys::classify(key) {
        Key::Setting(other) => other != field,
        Key::Wrapper => {
            remove(value, field);
            true
        }
        _ => true,
    });
}

impl clap::FromArgMatches for SamplingArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut args = Self::default();
        args.update_from_arg_matches(matches).map(|()| args)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for field in FLAGS {
            if let Some(value) = matches.get_one::<String>(flag(field)) {
                self.given.retain(|given| given.0 != field);
                self.given.push((field, value.clone()));
            }
        }
        Ok(())
    }
}

impl clap::Args for SamplingArgs {
    fn augment_args(command: Command) -> Command {
        command.args(FLAGS.map(|field| {
            let name = flag(field);
            let mut aliases = vec![name.replace('_', "-")];
            aliases.extend((field == Field::Seed).then(|| field.name().to_owned()));
            Arg::new(name)
                .long(name)
                .aliases(aliases.into_iter().filter(|alias| alias != name))
                .value_name("N")
                .allow_negative_numbers(true)
                .help(field.help())
                .help_heading("Sampling")
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
