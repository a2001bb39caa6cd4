//! What only Rust callers have.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::panic::{RefUnwindSafe, UnwindSafe};

use logitwise::*;

use crate::support::{assert_fails, json, params, sampler, spelled, test, text_sampler};

#[test]
fn the_public_types_cross_threads() {
    fn shared<T: Send + Sync>() {}
    fn plain<T: Send + Sync + UnwindSafe + RefUnwindSafe + Eq + Clone>() {}
    shared::<(Params, ParamsBuilder, ParseOptions, Report, Vocabulary, SamplerOptions)>();
    shared::<(Sampler, BeamSearch, Step, Reply, TokenMask, Explanation)>();
    plain::<Error>();
    #[cfg(feature = "grammar")]
    shared::<Grammars>();
    #[cfg(all(feature = "gpu", not(target_arch = "wasm32")))]
    shared::<(Gpu, RunAhead)>();
}

#[test]
fn a_finished_or_faulty_row_holds_up_no_other() {
    let mut rows = [json!({ "max_new_tokens": 0 }), json!({}), json!({ "temperature": 0 })]
        .map(|request| sampler(request, 2));
    let steps = sample_each(&mut rows, &[0.0, 0.0, f32::NAN, 0.0, 0.0, 1.0]).unwrap();
    let outcome = |step: Result<Step>| {
        step.map(|step| step.token).map_err(|error| (error.code(), error.row()))
    };
    assert_eq!(
        steps.into_iter().map(outcome).collect::<Vec<_>>(),
        [Err((Code::Finished, Some(0))), Err((Code::InvalidLogit, Some(1))), Ok(1)]
    );
    assert_fails(sample_each(&mut rows, &[0.0; 5]), Code::WrongLength, "3 rows of 2");
    assert_eq!(rows.map(|row| row.output().len()), [0, 0, 1]);
}

#[test]
fn a_sampler_says_what_stopped_it() {
    let vocabulary = Vocabulary::from_tokens(["</s>", "\n"], &[0]).unwrap();
    let request = json!({ "eos_token_id": 0, "stop": "\n" });
    let mut sampler = text_sampler(request, &vocabulary).fork_choice(3).unwrap();
    assert_eq!((sampler.choice_index(), sampler.token_count()), (3, 2));
    for (token, reason) in [(0, "token 0"), (1, r#""\n""#)] {
        assert_eq!(sampler.accept(token).unwrap().finish_reason.unwrap().to_string(), "stop");
        assert_eq!(sampler.stop_reason().unwrap().to_string(), reason);
        sampler.rollback(1).unwrap();
        assert_eq!(sampler.stop_reason(), None);
    }
}

#[test]
fn a_processor_s_own_error_is_the_source() {
    let fail = |_: &mut [f32], _: &ProcessorContext| {
        Err(Error::new(Code::CallbackFailed, "no table").with_source(std::fmt::Error))
    };
    let mut rows =
        [Sampler::with_options(&params(json!({})), &SamplerOptions::new(1).processor(fail))
            .unwrap()];
    let error = sample_batch(&mut rows, ndarray::array![[0.0]].view()).unwrap_err();
    assert!(error.source().unwrap().is::<std::fmt::Error>());
}

#[test]
#[expect(clippy::needless_borrows_for_generic_args, reason = "references must work too")]
fn the_builder_takes_iterators_and_values() {
    let built = Params::builder()
        .stop(vec!["a".to_owned()])
        .suppress_tokens(2..4)
        .logit_bias(BTreeMap::from([(1, 0.5)]))
        .custom_params(&json!("text"))
        .json_schema(&json!({ "type": "null" }))
        .eos_token_id(&[]);
    let written = json!({
        "stop": "a", "suppress_tokens": [2, 3], "logit_bias": { "1": 0.5 }, "custom_params": "text",
        "json_schema": { "type": "null" },
    });
    assert_eq!(built.build().unwrap().to_json(), params(written).to_json());
}

#[test]
fn each_dialect_is_listed_under_its_name() {
    assert!(Dialect::all().all(|dialect| dialect.to_string().parse() == Ok(dialect)));
    assert!(Dialect::all().any(|dialect| dialect == Dialect::Ollama));
}

#[test]
fn a_message_has_its_language_s_spelling_and_its_field_stays() {
    let error = assert_fails(
        Sampler::new(&params(json!({})), 1 << 30),
        Code::LimitExceeded,
        spelled("vocab_size", "vocabSize"),
    );
    assert_eq!(error.field(), Some("vocabSize"));
}
