//! Random requests in every dialect and spelling: each is refused or does what it says, its limits
//! hold for what the sampler then does, and its preset reads back.

use fastrand::Rng;
use logitwise::{BeamSearch, Code, Dialect, Params, ParseOptions, Report, Sampler, SamplerOptions};
use logitwise::{Vocabulary, validate_params};

use crate::support::inputs::{pick, seeds};
use crate::support::{Value, canonical, json, test};

const SIZE: usize = 48;
const THINK: u32 = 46;
const END_THINK: u32 = 47;
const PROMPT: [u32; 6] = [40, 41, 42, 40, 41, 42];

/// Each field with its other spellings, values in canonical form, and a faulty value.
fn table() -> Value {
    json!([
        ["temperature", ["temp"], [0, 0.3, 0.7, 1.5, 50], "warm"],
        ["top_k", ["topK"], [1, 5, 30], 2.5],
        ["top_p", ["top-p"], [0.5, 0.99], 7],
        ["min_p", ["MIN_P"], [0.01, 0.5], -1],
        ["min_keep", ["min_tokens_to_keep"], [3, 40], -3],
        ["typical_p", ["typ_p"], [0.5], 0],
        ["xtc_probability", ["xtcProbability"], [0.5], 2],
        ["dynatemp_range", ["Dynatemp Range"], [0.1, 3], -1],
        ["mirostat", ["mirostat_mode"], [1, 2], 3],
        ["adaptive_target", ["adaptiveTarget"], [0.1], 2],
        ["presence_penalty", ["presence_pen"], [0.5, 1.9], "some"],
        ["repetition_penalty", ["rep_pen", "repeat_penalty"], [1.05, 1.9], 0],
        ["penalty_window", ["rep_pen_range", "repeat_last_n"], [4, 999], -7],
        ["dry_multiplier", ["dryMultiplier"], [0.8], -1],
        ["logit_bias", ["logitBias"], [{ "3": 5 }], { "99": 1 }],
        ["sequence_bias", ["sequenceBias"], [[[[42, 4], 5]]], [[[], 1]]],
        ["suppress_tokens", ["bad_token_ids"], [[5]], [99]],
        ["bad_words", ["bad"], [["t7."]], [7]],
        ["banned_strings", ["bannedStrings"], [["T8."]], [7]],
        ["thinking_budget", ["reasoning_budget_tokens", "thinking_token_budget"], [2, 99], -5],
        ["thinking_markers", ["thinkingMarkers"], [false], "no"],
        ["thinking_end_ids", ["thinkingEndIds"], [[1]], [99]],
        ["regex", ["guided_regex"], ["(t1\\.)+"], 7],
        ["ebnf", ["grammar", "grammar_string"], ["root ::= \"t1.\""], ["root"]],
        ["json_schema", ["guided_json", "json"], [{ "type": "null" }], { "typ": "null", "propertes": {} }],
        ["tools", ["functions"], [[{ "type": "function", "function": { "name": "f", "parameters": {} } }]], [5]],
        ["max_new_tokens", ["max_tokens", "n_predict", "genamt", "max_output_tokens"], [0, 8, 14, 9000], 1.5],
        ["max_length", ["maxLength"], [9, 16, 9000], -9],
        ["min_new_tokens", ["min_tokens"], [3, 99], -1],
        ["ignore_eos", ["ignore_eos_token"], [true], "maybe"],
        ["stop", ["antiprompt", "stopping_strings", "stop_sequences"], [["t9."]], [1]],
        ["seed", ["random_seed"], ["7"], 0.5],
        ["logprobs", ["return_logprob"], [2, 19], "all"],
        ["n", ["num_return_sequences", "n_cmpl"], [2, 9], 0],
        ["num_beams", ["beam_width"], [2, 9], 0],
        ["chat_template_kwargs", ["chatTemplateKwargs"], [{ "enable_thinking": false }], { "tools": [] }],
    ])
}

struct Written {
    field: String,
    key: String,
    value: Value,
    is_faulty: bool,
}

/// One request, spelled plainly and spelled at random.
struct Request {
    dialect: Dialect,
    written: Vec<Written>,
    plain: Value,
    respelled: Value,
}

fn random_request(rng: &mut Rng, most: usize, may_be_faulty: bool) -> Request {
    let dialect = pick(rng, &Dialect::all().collect::<Vec<_>>());
    let mut plain = json!({ "dialect": dialect.to_string() });
    let (mut respelled, mut written, mut rows) = (plain.clone(), Vec::new(), table());
    let rows = rows.as_array_mut().unwrap();
    rng.shuffle(rows);
    for row in &rows[..rng.usize(..=most)] {
        let is_faulty = may_be_faulty && rng.u8(..20) == 0;
        let value = if is_faulty { row[3].clone() } else { pick(rng, row[2].as_array().unwrap()) };
        let key = if rng.bool() { row[0].clone() } else { pick(rng, row[1].as_array().unwrap()) };
        let [field, key] = [&row[0], &key].map(|name| name.as_str().unwrap().to_owned());
        let place = match rng.u8(..3) {
            0 => {
                &mut respelled[pick(rng, &["options", "extra_body", "search", "inference_params"])]
            }
            _ => &mut respelled,
        };
        place[&key] = value.clone();
        plain[&field] = value.clone();
        written.push(Written { field, key, value, is_faulty });
    }
    Request { dialect, written, plain, respelled }
}

fn random_config(rng: &mut Rng) -> String {
    let mut config = random_request(rng, 2, false).plain;
    let members = config.as_object_mut().unwrap();
    members.retain(|key, _| {
        !["regex", "ebnf", "json_schema", "tools", "thinking_end_ids"].contains(&key.as_str())
    });
    config["dialect"] = json!(pick(rng, &["default", "huggingface"]));
    config["eos_token_id"] = json!(0);
    config.to_string()
}

fn vocabulary() -> Vocabulary {
    let words = (1..THINK).map(|id| format!("t{id}."));
    let tokens = ["</s>".to_owned()]
        .into_iter()
        .chain(words)
        .chain(["<think>", "</think>"].map(String::from));
    Vocabulary::from_tokens(tokens, &[0]).unwrap()
}

fn all_options() -> Vec<SamplerOptions> {
    let (bare, vocabulary) = (SamplerOptions::new(SIZE).prompt(&PROMPT), vocabulary());
    let with_text = bare.clone().vocabulary(&vocabulary);
    #[cfg(feature = "grammar")]
    let with_text =
        [with_text.clone(), with_text.grammars(&logitwise::Grammars::new(&vocabulary).unwrap())];
    #[cfg(not(feature = "grammar"))]
    let with_text = [with_text];
    [bare].into_iter().chain(with_text).collect()
}

/// Whether the rules of a step leave a field nothing to do, whatever its value.
fn cannot_matter(field: &str, request: &Request, params: &Params) -> bool {
    let filters = "temperature top_k top_p min_p min_keep typical_p xtc_probability dynatemp_range mirostat adaptive_target";
    let is = |names: &str| names.split(' ').any(|name| name == field);
    let is_like_llama_cpp = matches!(request.dialect, Dialect::LlamaCpp | Dialect::LmStudio);
    let has_penalty = params.repetition_penalty() != 1.0 || params.presence_penalty() != 0.0;
    (params.num_beams() > 1 && (is(filters) || is("logprobs")))
        || (params.greedy() && is(filters))
        || (params.mirostat() != 0 && is(filters) && !is("temperature mirostat"))
        // That engine's mirostat replaces the penalties, and its chain must list adaptive-p.
        || (is_like_llama_cpp && is("adaptive_target"))
        || (is_like_llama_cpp && is("presence_penalty repetition_penalty dry_multiplier") && params.warnings().iter().any(|w| w.message.contains("under mirostat")))
        || (is("penalty_window") && !has_penalty)
        || (is("max_length") && params.max_new_tokens().is_some())
        || (is("thinking_budget thinking_end_ids") && !params.thinking_markers())
}

fn codes(report: &Report) -> Vec<&str> {
    let mut codes: Vec<_> =
        report.errors.iter().chain(&report.missing).map(|fault| fault.code.as_str()).collect();
    codes.sort_unstable();
    codes
}

#[test]
fn a_request_is_refused_or_each_of_its_settings_is_in_force_or_cannot_matter() {
    let (options, mut in_force, mut idle, mut refused) = (all_options(), 0, 0, 0);
    for seed in seeds(4000) {
        let rng = &mut Rng::with_seed(seed);
        let (request, config, options) =
            (random_request(rng, 5, true), random_config(rng), pick(rng, &options));
        let reading = ParseOptions::new().sampler(&options).defaults(&config);
        let [plain, report] = [&request.plain, &request.respelled]
            .map(|json| validate_params(json.to_string(), &reading));
        let case = format!("seed {seed}: {} over {config}", request.respelled);
        assert_eq!((codes(&report), &report.params), (codes(&plain), &plain.params), "{case}");

        let is_stored_schema = |written: &Written| {
            written.field == "json_schema" && request.dialect == Dialect::Canonical
        };
        let has_fault =
            request.written.iter().any(|written| written.is_faulty && !is_stored_schema(written));
        let Some(params) = report.params else {
            refused += 1;
            continue;
        };
        assert!(!has_fault, "{case}");
        assert_eq!(
            Sampler::with_options(&params, &options).is_ok(),
            report.missing.is_empty(),
            "{case}"
        );
        let result = canonical(&params);
        for Written { field, key, value, .. } in &request.written {
            let is_greedy = field == "temperature" && *value == 0 && params.greedy();
            // SillyTavern's `max_length` beside a length is the size of the context.
            let is_context = field == "max_length"
                && request.dialect == Dialect::SillyTavern
                && !request.plain["max_new_tokens"].is_null();
            // Some engines ignore EOS by suppressing it.
            let has_eos_too =
                field == "suppress_tokens" && params.ignore_eos() && result[field] == json!([0, 5]);
            if result[field] == *value || is_greedy || is_context || has_eos_too {
                in_force += 1;
                continue;
            }
            let is_warned = report.warnings.iter().any(|warning| {
                warning.code == Code::NoEffect && warning.field.as_ref() == Some(key)
            });
            assert!(
                is_warned && cannot_matter(field, &request, &params),
                "{key} of {case}: {params:?}"
            );
            idle += 1;
        }
    }
    assert!(
        in_force > 3000 && idle > 100 && refused > 500,
        "only {in_force}, {idle} and {refused} cases"
    );
}

#[test]
fn a_preset_reads_back_to_the_same_parameters() {
    let (vocabulary, mut compared) = (vocabulary(), 0);
    for seed in seeds(3000) {
        let rng = &mut Rng::with_seed(seed);
        let (request, config) =
            (random_request(rng, 6, false).respelled.to_string(), random_config(rng));
        let reading = ParseOptions::new().vocabulary(&vocabulary);
        let Some(given) = validate_params(&request, &reading).given else { continue };
        for reading in [reading, reading.defaults(&config)] {
            let [direct, stored] = [&request, &given]
                .map(|json| Params::from_json_with(json, &reading).map_err(|error| error.code()));
            assert_eq!(direct, stored, "seed {seed}: {request} as {given} over {config}");
            if let Ok(params) = direct {
                assert_eq!(Params::from_json(params.to_json()).unwrap(), params, "seed {seed}");
                compared += 1;
            }
        }
    }
    assert!(compared > 3000, "only {compared} cases");
}

/// Evenly falling logits, so that any two probabilities give the temperature away. EOS is unlikely.
fn row() -> Vec<f32> {
    (0..SIZE).map(|id| if id == 0 { -9.0 } else { -0.05 * id as f32 }).collect()
}

/// Checks one step's probabilities, and returns the sampler's whole output.
fn assert_within(limits: &Value, mut sampler: Sampler, case: &str) -> Vec<u32> {
    let bound = |field: &str, end: &str| limits[field][end].as_f64();
    let step = sampler.explain(&row()).unwrap();
    let mut survivors: Vec<usize> = (0..SIZE).filter(|&id| step.probabilities[id] > 1e-5).collect();
    assert!(bound("top_k", "max").is_none_or(|max| survivors.len() as f64 <= max), "{case}");
    survivors.sort_by(|&a, &b| step.logits[b].total_cmp(&step.logits[a]));
    if let [best, .., worst] = survivors[..] {
        let odds = f64::from(step.probabilities[best] / step.probabilities[worst]);
        let temperature = f64::from(step.logits[best] - step.logits[worst]) / odds.ln();
        assert!(
            bound("temperature", "max").is_none_or(|max| (0.0..max * 1.01).contains(&temperature)),
            "{temperature}: {case}"
        );
        assert!(
            bound("temperature", "min").is_none_or(|min| temperature > min * 0.99),
            "{temperature}: {case}"
        );
    }
    assert!(bound("temperature", "min").is_none() || !sampler.params().greedy(), "{case}");
    if limits["logit_bias"] == false {
        assert!((1..40).all(|id| step.logits[id] <= row()[id]), "{case}");
    }

    // The model thinks for as long as it is let.
    let mut thinking = row();
    thinking[END_THINK as usize] = f32::NEG_INFINITY;
    if sampler.mask().unwrap().allows(THINK) {
        sampler.accept_with_logits(THINK, &row()).unwrap();
    }
    while sampler.finish_reason().is_none() && sampler.output().len() < 30 {
        let top = sampler.sample(&thinking).unwrap().top_logprobs.len();
        assert!(bound("logprobs", "max").is_none_or(|max| top as f64 <= max), "{case}");
    }
    if let (Some(max), [THINK, rest @ ..]) = (bound("thinking_budget", "max"), sampler.output()) {
        assert!(
            rest.iter().take_while(|&&token| token != END_THINK).count() as f64 <= max + 1.0,
            "{case}"
        );
    }
    sampler.output().to_vec()
}

#[test]
fn limits_hold_for_what_the_sampler_does() {
    let all = json!({
        "temperature": { "min": 0.5, "max": 1.2 }, "top_k": { "max": 10 }, "logit_bias": false, "n": { "max": 2 },
        "max_new_tokens": { "max": 12 }, "max_length": { "max": 16 }, "logprobs": { "max": 5 }, "thinking_budget": { "max": 3 },
    });
    let (options, mut measured) = (all_options().pop().unwrap(), 0);
    for seed in seeds(4000) {
        let rng = &mut Rng::with_seed(seed);
        let mut limits = all.clone();
        limits.as_object_mut().unwrap().retain(|_, _| rng.bool());
        let (request, config, text) =
            (random_request(rng, 4, false), random_config(rng), limits.to_string());
        let case = format!("seed {seed}: {} over {config} under {limits}", request.respelled);
        let open = ParseOptions::new().sampler(&options).defaults(&config);
        let report = validate_params(request.respelled.to_string(), &open.limits(&text));
        if validate_params(request.respelled.to_string(), &open).errors.is_empty() {
            let is_written = |key: &Option<String>| {
                request.written.iter().any(|written| Some(&written.key) == key.as_ref())
            };
            assert!(
                report
                    .errors
                    .iter()
                    .all(|error| is_written(&error.field) || is_written(&error.related)),
                "{case}: {:?}",
                report.errors
            );
        }
        let Some(params) = report.params else { continue };
        let mut outputs = Vec::new();
        if params.num_beams() > 1 {
            let Ok(mut beams) = BeamSearch::new(&params, &options) else { continue };
            while !beams.is_done()
                && outputs.first().is_none_or(|output: &Vec<u32>| output.len() < 30)
            {
                let rows = row().repeat(beams.running().len());
                beams.step(&rows).unwrap();
                outputs = beams.running().map(<[u32]>::to_vec).collect();
                assert!(limits["n"].is_null() || outputs.len() <= 2, "{case}");
            }
            outputs = beams.results().into_iter().map(|result| result.tokens).collect();
        } else if let Ok(choices) = Sampler::choices(&params, &options) {
            let open = choices.into_iter().filter(|sampler| sampler.finish_reason().is_none());
            outputs = open.map(|sampler| assert_within(&limits, sampler, &case)).collect();
        }
        assert!(limits["n"].is_null() || outputs.len() <= 2, "{case}");
        for output in outputs {
            assert!(limits["max_new_tokens"].is_null() || output.len() <= 12, "{case}");
            assert!(limits["max_length"].is_null() || PROMPT.len() + output.len() <= 16, "{case}");
            measured += 1;
        }
    }
    assert!(measured > 1500, "only {measured} cases");
}
