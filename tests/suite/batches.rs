//! Batches give each row the token that it would have had alone, and change all rows or none.

use fastrand::Rng;
use logitwise::ndarray::{Array2, ShapeBuilder, array, s};
use logitwise::{
    Code, Sampler, accept_batch, apply_penalties_batch, reset_batch, sample_batch, set_prompt_batch,
};

use crate::support::{Backend, assert_fails, inputs, json, sampler, sampler_after, test};

on_each_backend!(a_row_s_token_does_not_depend_on_its_place, a_bad_row_fails_the_whole_batch);

fn mixed(rng: &mut Rng, rows: usize, width: usize) -> Vec<Sampler> {
    let one = |row| {
        let mut request = inputs::request(rng, width, row % 4 == 0);
        // So that every row always has a token left.
        request["allowed_token_ids"] = json!(null);
        sampler_after(request, width, &inputs::ids(rng, 50, width), &[])
    };
    (0..rows).map(one).collect()
}

async fn a_row_s_token_does_not_depend_on_its_place(backend: &Backend) {
    let (rng, rows) = (&mut Rng::with_seed(1), inputs::real_rows());
    let mut samplers = mixed(rng, 32, inputs::REAL_VOCAB_SIZE);
    for _ in 0..3 {
        let logits: Vec<Vec<f32>> = samplers.iter().map(|_| inputs::pick(rng, &rows)).collect();
        let alone: Vec<_> = samplers
            .iter()
            .zip(&logits)
            .map(|(sampler, row)| sampler.fork().sample(row).unwrap())
            .collect();
        assert_eq!(backend.sample_batch(&mut samplers, &logits.concat()).await.unwrap(), alone);
        // Rows leave, join and move.
        samplers.drain(..5);
        samplers.extend(mixed(rng, 2, inputs::REAL_VOCAB_SIZE));
        samplers.reverse();
    }
}

async fn a_bad_row_fails_the_whole_batch(backend: &Backend) {
    let mut samplers = vec![sampler(json!({ "max_new_tokens": 1 }), 2); 3];
    let invalid = backend.sample_batch(&mut samplers, &[0.0, 0.0, 0.0, 0.0, 0.0, f32::NAN]).await;
    assert_fails(invalid, Code::InvalidLogit, "row 2: logits has NaN at index 1");
    assert_fails(backend.sample_batch(&mut samplers, &[0.0; 8]).await, Code::WrongLength, "3");
    samplers[1].accept(0).unwrap();
    assert_fails(backend.sample_batch(&mut samplers, &[0.0; 6]).await, Code::Finished, "row 1");
    assert!(samplers[0].output().is_empty() && samplers[2].output().is_empty());

    let mut too_many = vec![sampler(json!({}), 1); 4097];
    assert_fails(
        backend.sample_batch(&mut too_many, &[0.0; 4097]).await,
        Code::LimitExceeded,
        "4096",
    );
    assert_eq!(
        backend.sample_batch(&mut too_many[1..], &[0.0; 4096][..]).await.unwrap().len(),
        4096
    );
}

#[test]
fn any_strides_will_do() {
    let rng = &mut Rng::with_seed(2);
    let samplers = mixed(rng, 5, 300);
    let plain = Array2::from_shape_fn((5, 300), |_| rng.f32() * 9.0);
    let mut by_column = Array2::zeros((5, 300).f());
    by_column.assign(&plain);
    let mut wide = Array2::from_elem((5, 700), 7.0);
    wide.slice_mut(s![..;-1, 50..650;2]).assign(&plain);

    let expected = sample_batch(&mut samplers.clone(), plain.view()).unwrap();
    assert_eq!(sample_batch(&mut samplers.clone(), by_column.view()).unwrap(), expected);
    let mut owned = samplers.clone();
    let mut borrowed: Vec<&mut Sampler> = owned.iter_mut().collect();
    assert_eq!(sample_batch(&mut borrowed, wide.slice(s![..;-1, 50..650;2])).unwrap(), expected);

    let mut penalised = plain.clone();
    apply_penalties_batch(&owned, penalised.view_mut(), None).unwrap();
    assert_ne!(penalised, plain);
    apply_penalties_batch(&owned, wide.slice_mut(s![..;-1, 50..650;2]), None).unwrap();
    assert_eq!(wide.slice(s![..;-1, 50..650;2]), penalised);
    assert!(wide.slice(s![.., 1..;2]).iter().all(|&gap| gap == 7.0));
}

#[test]
fn padded_arrays_set_prompts_record_tokens_and_reset() {
    let mut samplers = vec![sampler(json!({ "eos_token_id": 4 }), 5); 2];
    let outputs = |samplers: &[Sampler]| {
        samplers.iter().map(|sampler| sampler.output().to_vec()).collect::<Vec<_>>()
    };
    set_prompt_batch(&mut samplers, array![[-1, 0, 1], [2, -1, -1]].view()).unwrap();
    accept_batch(&mut samplers, array![[3i64], [0]].view()).unwrap();
    let steps = accept_batch(&mut samplers, array![[1, 1], [2, -1]].view()).unwrap();
    assert_eq!((steps[0].len(), steps[1][0].token), (2, 2));

    assert_fails(
        accept_batch(&mut samplers, array![[1, 1], [4, 1]].view()),
        Code::Finished,
        "row 1: tokens[1]",
    );
    assert_fails(
        set_prompt_batch(&mut samplers, array![[0], [5]].view()),
        Code::InvalidToken,
        "row 1",
    );
    assert_fails(reset_batch(&mut samplers, array![[0], [-2]].view()), Code::InvalidToken, "-2");
    assert_fails(
        set_prompt_batch(&mut samplers, array![[0], [0], [0]].view()),
        Code::WrongLength,
        "3 rows",
    );
    assert_eq!(outputs(&samplers), [vec![3, 1, 1], vec![0, 2]]);

    reset_batch(&mut samplers, array![[2, -1], [-1, -1]].view()).unwrap();
    assert_eq!(outputs(&samplers), [vec![2], vec![]]);
    reset_batch(&mut samplers, Array2::<i32>::zeros((2, 0)).view()).unwrap();
    assert_eq!(
        (samplers[0].output(), samplers[0].prompt(), samplers[1].prompt()),
        (&[][..], &[0, 1][..], &[2][..])
    );
}

#[cfg(all(feature = "threads", not(target_arch = "wasm32")))]
#[test]
fn tokens_do_not_depend_on_the_thread_count() {
    let samplers = mixed(&mut Rng::with_seed(3), 32, inputs::REAL_VOCAB_SIZE);
    let logits = Array2::from_shape_vec(
        (32, inputs::REAL_VOCAB_SIZE),
        inputs::real_rows().concat().repeat(8),
    )
    .unwrap();
    let with = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| sample_batch(&mut samplers.clone(), logits.view()).unwrap())
    };
    assert_eq!(with(1), with(2));
    assert_eq!(with(1), with(7));
}
