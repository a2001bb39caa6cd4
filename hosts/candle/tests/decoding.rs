//! Streamed text against the `tokenizers` crate, on real tokenizers.

use fastrand::Rng;
use logitwise::{Params, Sampler, SamplerOptions, Vocabulary};
use logitwise_candle::Files;
use tokenizers::Tokenizer;

const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
/// Of these tokenizers, only this one puts a space between two special tokens.
const BERT: &str = "google-bert/bert-base-uncased";

#[test]
fn streamed_text_equals_the_decode_of_the_same_ids() {
    for model in [DEFAULT_MODEL, "openai-community/gpt2", "google-t5/t5-small", BERT] {
        let file = Files::new(model).unwrap().read("tokenizer.json").unwrap();
        let (vocabulary, oracle) = (
            Vocabulary::from_tokenizer_json(&file).unwrap(),
            Tokenizer::from_bytes(&file).unwrap(),
        );
        let size = vocabulary.size() as u32;
        assert_eq!(size as usize, oracle.get_vocab_size(true));
        for (skips, spaces) in [(true, true), (true, false), (false, true), (false, false)] {
            // The oracle cannot leave its spaces out. The next test has that case.
            if model == BERT && !skips && !spaces {
                continue;
            }
            let params = Params::builder()
                .skip_special_tokens(skips)
                .spaces_between_special_tokens(spaces)
                .build()
                .unwrap();
            let blank = Sampler::with_options(
                &params,
                &SamplerOptions::new(size as usize).vocabulary(&vocabulary),
            )
            .unwrap();
            let rng = &mut Rng::with_seed(1);
            // Single bytes and special tokens have the lowest ids or the highest.
            let id = |rng: &mut Rng| {
                [rng.u32(..300), rng.u32(size - 110..size), rng.u32(..size)][rng.usize(..3)]
            };
            let random = (0..3000).map(|_| (0..rng.usize(..24)).map(|_| id(rng)).collect());
            for ids in random.chain((0..size).map(|id| vec![id, id])) {
                let mut sampler = blank.fork();
                let streamed: String =
                    ids.iter().map(|&id| String::from(sampler.accept(id).unwrap().text)).collect();
                assert_eq!(
                    streamed + &sampler.finish(),
                    oracle.decode(&ids, skips).unwrap(),
                    "{model}: {ids:?}"
                );
            }
        }
    }
}

#[test]
fn only_the_space_between_two_special_tokens_can_be_left_out() {
    let file = Files::new(BERT).unwrap().read("tokenizer.json").unwrap();
    let vocabulary = Vocabulary::from_tokenizer_json(&file).unwrap();
    let params = Params::builder()
        .skip_special_tokens(false)
        .spaces_between_special_tokens(false)
        .build()
        .unwrap();
    let options = SamplerOptions::new(vocabulary.size()).vocabulary(&vocabulary);
    let mut sampler = Sampler::with_options(&params, &options).unwrap();
    let streamed = [10137, 0, 101, 10137].map(|id| String::from(sampler.accept(id).unwrap().text));
    assert_eq!(streamed.concat() + &sampler.finish(), "rubbing [PAD][CLS] rubbing");
}
