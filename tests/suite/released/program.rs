//! A program that uses all that version 0.1 offered in Rust. It compiles against that release, and
//! is never edited to suit a later one.

use std::collections::HashSet;

use logitwise::half::{bf16, f16};
use logitwise::ndarray::{Array2, array};
use logitwise::*;

use crate::support::test;

#[derive(Clone)]
struct Ones;

impl Constraint for Ones {
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<()> {
        mask[0] = 2;
        Ok(())
    }
    fn is_complete(&mut self) -> Result<bool> {
        Ok(false)
    }
    fn accept(&mut self, token: u32) -> Result<bool> {
        Ok(token == 1)
    }
    fn rollback(&mut self, _: usize) -> Result<()> {
        Err(Error::new(Code::CallbackFailed, "no"))
    }
    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(Self)
    }
}

fn is_shareable<T: Send + Sync + Clone + std::fmt::Debug>() {}

#[test]
fn requests() -> Result<()> {
    let vocabulary = Vocabulary::from_tokenizer_json(
        r#"{"model":{"vocab":{"a":0}},"decoder":{"type":"ByteLevel"}}"#,
    )?;
    assert_eq!(
        (vocabulary.size(), vocabulary.token_bytes(0), vocabulary.is_special(0)),
        (1, Some(&b"a"[..]), false)
    );
    let options = ParseOptions::new()
        .dialect("vllm".parse()?)
        .defaults("{}")
        .vocab_size(1)
        .vocabulary(&vocabulary);
    let Report { params, dialect, errors, warnings, .. } =
        validate_params(r#"{"top_p":2}"#, &options);
    assert_eq!((params, dialect.to_string(), warnings), (None, "vllm".into(), vec![]));
    let Diagnostic { field, code, message, .. } = errors[0].clone();
    assert_eq!(
        (field.as_deref(), code.as_str(), errors[0].to_string()),
        (Some("top_p"), "out_of_range", message)
    );
    let error = Error::from(errors[0].clone());
    assert_eq!(
        (error.code(), error.field(), error.diagnostics()),
        (Code::OutOfRange, Some("top_p"), &errors[..])
    );
    let _: Box<dyn std::error::Error + Send + Sync> = error.into();

    let params = Params::builder().top_k(1).build_with(&options)?;
    assert_eq!(Params::from_json_with(params.to_json(), &ParseOptions::default())?, params);
    assert_eq!(
        (params.num_beams(), params.warnings().len(), Params::default().features()),
        (1, 0, vec![])
    );
    use Dialect::*;
    let dialects =
        [Default, OpenAi, Tokenspeed, Sglang, Vllm, HuggingFace, LlamaCpp, TensorRtLlm, Canonical];
    assert_eq!(dialects.map(|dialect| dialect as usize), [0, 1, 2, 3, 4, 5, 6, 7, 8]);
    is_shareable::<(Params, Sampler, SamplerOptions, Vocabulary, Step, Error, ParamsBuilder)>();
    Ok(())
}

#[test]
fn each_method_of_the_builder() {
    let builder = Params::builder()
        .temperature(0.5f64)
        .greedy(true)
        .top_k(1i64)
        .top_p(0.5f64)
        .min_p(0.5f64)
        .min_keep(1u32)
        .typical_p(0.5f64)
        .top_n_sigma(0.5f64)
        .epsilon_cutoff(0.5f64)
        .eta_cutoff(0.5f64)
        .xtc_probability(0.5f64)
        .xtc_threshold(0.5f64)
        .dynatemp_range(0.5f64)
        .dynatemp_exponent(0.5f64)
        .mirostat(1u32)
        .mirostat_tau(0.5f64)
        .mirostat_eta(0.5f64)
        .filter_order(&[""])
        .presence_penalty(0.5f64)
        .frequency_penalty(0.5f64)
        .repetition_penalty(0.5f64)
        .presence_frequency_scope("")
        .repetition_scope("")
        .penalty_window(1u32)
        .dry_multiplier(0.5f64)
        .dry_base(0.5f64)
        .dry_allowed_length(1u32)
        .dry_penalty_last_n(1u32)
        .dry_sequence_breakers(&[""])
        .logit_bias(&[(1u32, 0.5f64)])
        .sequence_bias(&[(&[1u32][..], 0.5f64)])
        .penalty_order(&[""])
        .allowed_token_ids(&[1u32])
        .suppress_tokens(&[1u32])
        .begin_suppress_tokens(&[1u32])
        .bad_words_ids(&[&[1u32][..]])
        .bad_words_scope("")
        .no_repeat_ngram_size(1u32)
        .forced_bos_token_id(1u32)
        .forced_bos_scope("")
        .forced_eos_token_id(1u32)
        .thinking_budget(1u32)
        .thinking_start_ids(&[1u32])
        .thinking_end_ids(&[1u32])
        .remove_invalid_values(true)
        .json_schema("")
        .regex("")
        .ebnf("")
        .structural_tag("")
        .choice(&[""])
        .max_new_tokens(1u32)
        .min_new_tokens(1u32)
        .max_length(1u32)
        .min_length(1u32)
        .eos_token_id(&[1u32])
        .stop_token_ids(&[1u32])
        .ignore_eos(true)
        .stop(&[""])
        .no_stop_trim(true)
        .skip_special_tokens(true)
        .spaces_between_special_tokens(true)
        .stream_interval(1u32)
        .seed(1u64)
        .logprobs(1u32)
        .logprobs_mode("")
        .n(1u32)
        .num_beams(1u32)
        .length_penalty(0.5f64)
        .early_stopping("")
        .custom_params("")
        .do_sample(true)
        .top_logprobs(1u32)
        .post_sampling_probs(true)
        .samplers(&[""])
        .response_format("");
    assert!(builder.build().is_err());
    let empty = Params::builder()
        .stop(&[])
        .eos_token_id(&[])
        .logit_bias(&[])
        .bad_words_ids(&[&[1, 2], &[3]]);
    assert!(empty.choice(&["a"]).sequence_bias(&[(&[1], 1.0), (&[1, 2], 1.0)]).build().is_ok());
}

#[test]
fn one_sequence() -> Result<()> {
    let vocabulary = Vocabulary::from_tokens(["</s>", "a", "b"], &[0])?;
    let params =
        Params::from_json(r#"{"temperature":0,"presence_penalty":1,"logprobs":1,"stop":"bb"}"#)?;
    let nothing = |_: &mut [f32], context: &ProcessorContext<'_>| {
        assert!(
            context.custom_params().is_null()
                && context.prompt().len() + context.output().len() < 9
        );
        Ok(())
    };
    let options = SamplerOptions::new(3)
        .token_count(3)
        .prompt(&[1])
        .request_id("a")
        .vocabulary(&vocabulary)
        .processor(nothing);
    let mut sampler = Sampler::choices(&params, &options)?.remove(0).fork().fork_choice(1)?;
    let Step { token, text, finish_reason, stop_reason, logprob, top_logprobs, .. } =
        sampler.sample(&[0.0, 1.0, 0.5])?;
    let TokenLogprob { token: best, logprob: its_logprob, .. } = top_logprobs[0];
    assert_eq!(
        (token, best, finish_reason, stop_reason, logprob),
        (1, 1, None, None, Some(its_logprob))
    );
    assert!(
        text == "a" && text.as_str() == &*text && String::from(text.clone()) == text.to_string()
    );
    assert_eq!(HashSet::<Text>::from([text]).len(), 1);

    let mut row = [0.0, 1.0, 0.5].map(f16::from_f32);
    sampler.apply_penalties(&mut row)?;
    sampler.apply_penalties_to_shard(&mut [bf16::ONE], 2)?;
    assert_eq!(sampler.sample_penalized(&row)?.token, 2);
    assert_eq!(sampler.accept(2)?.stop_reason, Some(StopReason::Text("bb".into())));
    assert_eq!(sampler.finish_reason().map(FinishReason::as_str), Some("stop"));
    assert_eq!(
        (sampler.rollback(2)?, sampler.accept_with_logits(2, &row)?.token),
        (String::new(), 2)
    );
    assert_eq!((sampler.finish(), sampler.text(), sampler.seed()), ("b".into(), "ab", 0xE8B7_BE43));

    sampler.reset(&[1])?;
    sampler.set_prompt(&[2])?;
    let explanation: Explanation = sampler.explain(&[0.0, 1.0, 0.5])?;
    let StageReport { name, survivors, .. } = explanation.stages[explanation.stages.len() - 1];
    assert_eq!(
        (explanation.removed_by(0), survivors, &explanation.logits[..]),
        (Some(name), 1, &[0.0, 0.0, 0.5][..])
    );
    assert_eq!(explanation.probabilities, sampler.probabilities(&[0.0, 1.0, 0.5])?);
    assert_eq!(sampler.verify(&[0], &[0.0f32; 6], None)?.len(), 2);
    assert_eq!(
        (sampler.prompt(), sampler.vocab_size(), sampler.params(), sampler.warnings()),
        (&[2][..], 3, &params, &[][..])
    );

    let mut counted = Sampler::new(&Params::default(), 2)?;
    counted.set_prompt_mask(&[true, false])?;
    counted.set_output_counts(&[0, 2])?;
    assert_eq!((counted.prompt_mask(), counted.output_counts()), (vec![true, false], vec![0, 2]));

    let ends = Params::builder().eos_token_id(&[0]).build()?;
    let mut constrained =
        Sampler::with_options(&ends, &SamplerOptions::new(2).choice_index(0).constraint(Ones))?;
    assert_eq!(constrained.sample(&[9.0, 0.0])?.token, 1);
    assert!(
        !simd_level().is_empty()
            && [Dtype::F32, Dtype::F16, Dtype::Bf16].map(Dtype::size) == [4, 2, 2]
    );
    Ok(())
}

#[test]
fn batches_and_beams() -> Result<()> {
    let mut samplers =
        vec![Sampler::new(&Params::builder().greedy(true).presence_penalty(2.0).build()?, 2)?; 2];
    set_prompt_batch(&mut samplers, array![[-1, 0], [1, 1]].view())?;
    reset_batch(&mut samplers, Array2::<i64>::zeros((2, 0)).view())?;
    let _: Vec<Vec<Step>> = accept_batch(&mut samplers, array![[0u32], [1]].view())?;
    let mut rows = Array2::<f32>::zeros((2, 2));
    apply_penalties_batch(&samplers, rows.view_mut(), None)?;
    let steps: Vec<Step> = sample_batch(&mut samplers.iter_mut().collect::<Vec<_>>(), rows.view())?;
    assert_eq!([steps[0].token, steps[1].token], [1, 0]);

    let mut beams = BeamSearch::new(
        &Params::builder().num_beams(2).max_new_tokens(1).build()?,
        &SamplerOptions::new(2),
    )?;
    assert_eq!(
        (beams.running().len(), beams.params().num_beams(), beams.warnings().len()),
        (1, 2, 0)
    );
    let BeamStep { tokens, parents, .. } = beams.step(&[0.0, 1.0])?;
    assert!(beams.is_done() && tokens.len() == parents.len());
    let BeamResult { tokens, score, logprob, text, finish_reason, .. } = beams.results().remove(0);
    assert_eq!(
        (tokens, score, text, finish_reason),
        (vec![1], logprob, String::new(), Some(FinishReason::Length))
    );
    Ok(())
}

#[cfg(all(feature = "gpu", feature = "clap", not(target_arch = "wasm32")))]
#[test]
fn the_gpu_and_the_flags() -> Result<()> {
    use clap::{Args, FromArgMatches};
    use logitwise::wgpu::util::DeviceExt;

    let matches = SamplingArgs::augment_args(clap::Command::new("app"))
        .get_matches_from(["app", "--top_k", "1"]);
    let (flags, options) = (SamplingArgs::from_arg_matches(&matches).unwrap(), ParseOptions::new());
    assert_eq!(flags.params(&options)?, flags.params_over("{}", &options)?);
    let mut sampler = Sampler::new(&flags.params_over(r#"{"logit_bias":{"0":-2}}"#, &options)?, 2)?;

    let own = Gpu::new_blocking()?;
    let gpu = Gpu::from_device(own.device(), own.queue());
    let usage =
        wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST;
    let contents = &[7.0f32, 0.0].map(f32::to_le_bytes).concat();
    let buffer = gpu.device().create_buffer_init(&wgpu::util::BufferInitDescriptor {
        label: None,
        contents,
        usage,
    });
    let logits = || GpuLogits::new(&buffer).offset(0).dtype(Dtype::F32).row_stride(2);
    // Each call takes 2 off the first logit, so it loses only if all four have worked.
    gpu.apply_penalties_blocking(&sampler, &buffer)?;
    gpu.apply_penalties_batch_blocking(&[&sampler], logits().shard(0, 2))?;
    pollster::block_on(gpu.apply_penalties(&sampler, &buffer))?;
    assert_eq!(gpu.sample_blocking(&mut sampler, logits().penalized())?.token, 0);
    pollster::block_on(gpu.apply_penalties_batch(&[&sampler], &buffer))?;
    assert_eq!(gpu.sample_batch_blocking(&mut [&mut sampler], logits().penalized())?[0].token, 1);
    assert_eq!(
        pollster::block_on(gpu.sample(&mut sampler, GpuLogits::from_slice(&[1.0, 0.0])))?.token,
        1
    );
    assert_eq!(pollster::block_on(gpu.sample_batch(&mut [sampler], &buffer))?[0].token, 1);
    let GpuStats {
        submits, read_backs, bytes_read_back, buffers_created, pipelines_created, ..
    } = gpu.stats();
    assert!(
        ![submits, read_backs, bytes_read_back, buffers_created, pipelines_created].contains(&0)
    );
    gpu.release();
    Ok(())
}
