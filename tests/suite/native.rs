//! What only a native process can check: each SIMD level, allocations, and flags.

use logitwise::{Sampler, SamplerOptions, Vocabulary};

use crate::support::{inputs, json, params, test};

/// Runs some of this suite in a new process, because the environment is read only once.
#[cfg(any(target_arch = "x86_64", feature = "gpu"))]
fn run_with(variable: (&str, &str), filters: &[&str]) -> String {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let output = command.env(variable.0, variable.1).args(filters).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(
        output.status.success() && !printed.contains("running 0 tests"),
        "{variable:?}: {printed}"
    );
    printed
}

#[cfg(target_arch = "x86_64")]
#[test]
fn every_simd_level_gives_the_reference_s_tokens() {
    let levels = ["avx512", "avx2", "sse4.2", "sse2"];
    let best = levels.iter().position(|&level| level == logitwise::simd_level()).unwrap();
    for level in &levels[best + 1..] {
        let filters = [
            "differential::",
            "seeds_keep",
            "invalid_values",
            "the_level_is_the_one_asked_for",
            "--skip",
            "::gpu",
        ];
        run_with(("LOGITWISE_SIMD", level), &filters);
    }
}

#[test]
fn the_level_is_the_one_asked_for() {
    match std::env::var("LOGITWISE_SIMD") {
        Ok(level) => assert_eq!(logitwise::simd_level(), level),
        Err(_) => assert_ne!(logitwise::simd_level(), "scalar"),
    }
}

#[cfg(feature = "gpu")]
#[test]
fn no_adapter_is_a_typed_error() {
    // This build has no OpenGL backend, so asking for it finds no adapter.
    if std::env::var("WGPU_BACKEND").as_deref() == Ok("gl") {
        crate::support::assert_fails(
            logitwise::Gpu::new_blocking(),
            logitwise::Code::NoAdapter,
            "CPU",
        );
    } else {
        run_with(("WGPU_BACKEND", "gl"), &["no_adapter_is_a_typed_error"]);
    }
}

#[test]
fn a_steady_step_allocates_nothing() {
    let rows = inputs::real_rows();
    let vocabulary =
        Vocabulary::from_tokens((0..inputs::REAL_VOCAB_SIZE).map(|id| format!(" {id}")), &[])
            .unwrap();
    for filters in [
        json!({ "temperature": 0 }),
        json!({}),
        json!({ "top_k": 40, "top_p": 0.9 }),
        json!({ "top_p": 0.99 }),
        json!({ "min_p": 0.02, "logprobs": 0 }),
    ] {
        let request = json!({ "options": filters, "seed": 1, "repetition_penalty": 1.1, "frequency_penalty": 0.1, "stop": ["never"], "no_repeat_ngram_size": 3 });
        let options = SamplerOptions::new(inputs::REAL_VOCAB_SIZE).vocabulary(&vocabulary);
        let mut sampler = Sampler::with_options(&params(request), &options).unwrap();
        let run = |sampler: &mut Sampler| {
            rows.iter().cycle().take(200).for_each(|row| drop(sampler.sample(row).unwrap()))
        };
        // The history's own lists double now and then; a first run gives them their size.
        run(&mut sampler);
        sampler.rollback(200).unwrap();
        assert_eq!(allocation_counter::measure(|| run(&mut sampler)).count_total, 0, "{filters}");
    }
}

#[test]
fn state_grows_with_the_history_and_not_with_the_vocabulary() {
    let request = params(
        json!({ "top_p": 0.9, "repetition_penalty": 1.1, "presence_penalty": 0.2, "logit_bias": { "5": 1 } }),
    );
    let bytes = |vocab_size: usize| {
        let row = vec![0.0; vocab_size];
        let make = || {
            let mut sampler = Sampler::with_options(
                &request,
                &SamplerOptions::new(vocab_size).prompt(&[1, 2, 3]),
            )
            .unwrap();
            sampler.sample(&row).unwrap();
        };
        // The first sampler pays for the thread's workspace.
        make();
        allocation_counter::measure(make).bytes_max
    };
    assert_eq!(bytes(1000), bytes(1_000_000));
}

#[cfg(feature = "clap")]
mod flags {
    use clap::Parser;
    use logitwise::{Code, Dialect, Params, ParseOptions, SamplingArgs};

    use crate::support::{assert_fails, canonical, json, params};

    #[derive(Parser)]
    struct Cli {
        #[command(flatten)]
        sampling: SamplingArgs,
    }

    fn parse(flags: &str, file: &str, dialect: Dialect) -> logitwise::Result<Params> {
        let cli = Cli::try_parse_from(["app"].into_iter().chain(flags.split_whitespace())).unwrap();
        cli.sampling.params_over(file, &ParseOptions::new().dialect(dialect))
    }

    #[test]
    fn each_flag_sets_its_field_in_both_spellings() {
        let groups = [
            (
                "--temperature 0.5 --top_k 7 --top_p 0.9 --random_seed 18446744073709551615",
                json!({ "temperature": 0.5, "top_k": 7, "top_p": 0.9, "seed": u64::MAX }),
            ),
            (
                "--repetition_penalty 1.2 --presence_penalty -0.5 --frequency_penalty=1 --no_repeat_ngram_size 3",
                json!({ "repetition_penalty": 1.2, "presence_penalty": -0.5, "frequency_penalty": 1, "no_repeat_ngram_size": 3 }),
            ),
            (
                "--num_beams 4 --num_return_sequences 2 --length_penalty 2 --early_stopping 2",
                json!({ "num_beams": 4, "n": 2, "length_penalty": 2, "early_stopping": "never" }),
            ),
        ];
        for (flags, request) in groups {
            assert_eq!(parse(flags, "{}", Dialect::Default).unwrap(), params(request.clone()));
            assert_eq!(
                parse(&flags.replace('_', "-"), "{}", Dialect::Default).unwrap(),
                params(request)
            );
        }
    }

    #[test]
    fn defaults_are_the_dialect_s() {
        let of_scripts = |flags| parse(flags, "{}", Dialect::TensorRtLlm).unwrap();
        assert!(of_scripts("--temperature 0.7").greedy() && of_scripts("--top_k 0").greedy());
        assert!(
            !of_scripts("--top_k 5 --top_p 0").greedy()
                && !of_scripts("--top_k 0 --top_p 0.9").greedy()
        );
        assert_eq!(of_scripts("--num_beams 2").length_penalty(), 1.0);
        assert_eq!(parse("", "{}", Dialect::Default).unwrap(), Params::default());
        assert_eq!(
            parse("", "{}", Dialect::TensorRtLlm).unwrap(),
            params(json!({ "top_k": 1, "seed": 0 }))
        );
        assert_eq!(
            canonical(&parse("--num_beams 2", "{}", Dialect::TensorRtLlm).unwrap())["early_stopping"],
            true
        );
    }

    #[test]
    fn flags_override_a_file_and_are_named_in_errors() {
        let merged = parse(
            "--temperature 0.5",
            r#"{ "options": { "temp": 2, "min_p": 0.1 } }"#,
            Dialect::Default,
        );
        assert_eq!(merged.unwrap(), params(json!({ "temperature": 0.5, "min_p": 0.1 })));
        let error = assert_fails(
            parse("--random_seed x --top_p 0,7", "{}", Dialect::Default),
            Code::InvalidType,
            "comma",
        );
        assert_eq!(error.diagnostics()[1].field.as_deref(), Some("random_seed"));
    }
}
