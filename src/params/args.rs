//! Sampling flags for a command line.

use clap::{Arg, ArgMatches, Command};

use super::fields::Field;
use super::keys::{self, Key};
use super::{Params, ParseOptions, read};
use crate::error::Result;
use crate::json::Json;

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
/// `--top_k` and `--top-k` both work. A flag that is not given takes the default of the
/// dialect, so with [`Dialect::TensorRtLlm`](super::Dialect::TensorRtLlm) the defaults are that
/// engine's.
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
        let request = read::parse(json.as_ref()).map(|mut request| {
            self.remove_overridden(&mut request);
            if let Json::Object(members) = &mut request {
                let given = self.given.iter();
                members.extend(given.map(|(field, text)| (flag(*field).into(), Json::text(text))));
            }
            request
        });
        super::report::params(request, options)
    }

    fn remove_overridden(&self, request: &mut Json) {
        let Json::Object(members) = request else { return };
        members.retain_mut(|(key, value)| match keys::classify(key).0 {
            Key::Setting(field) => self.given.iter().all(|given| given.0 != field),
            Key::Wrapper => {
                self.remove_overridden(value);
                true
            }
            _ => true,
        });
    }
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
