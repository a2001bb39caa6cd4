//! Steps that do not wait for each other give the CPU's tokens, and cost few waits and bytes.

use fastrand::Rng;
use logitwise::{Code, Gpu, GpuIds, GpuLogits, Sampler, SamplerOptions, Step, Vocabulary, wgpu};

use crate::support::backend::{download_words, shared_gpu, storage};
use crate::support::inputs::{self, below, pick, seeds};
use crate::support::{Value, assert_fails, json, params, sampler, sampler_after};

const NEEDS_THE_HOST: [&str; 4] =
    ["sequence_bias", "dry_multiplier", "bad_words_ids", "no_repeat_ngram_size"];

/// A request with penalties that often bite, and with one of the ways to finish.
fn request(rng: &mut Rng, width: usize, may_need_host: bool) -> Value {
    let mut request = inputs::request(rng, width, may_need_host);
    for field in NEEDS_THE_HOST.iter().filter(|_| !may_need_host) {
        request[field] = Value::Null;
    }
    let id = |rng: &mut Rng| below(rng, width.min(6));
    for (one_in, key, value) in [
        (2, "frequency_penalty", json!(0.9)),
        (3, "penalty_window", json!(pick(rng, &[1, 2, 5, 70]))),
        (4, "stop_token_ids", json!([id(rng)])),
        (4, "stop", json!(["ab", "cc"])),
        (3, "min_new_tokens", json!(1 + below(rng, 9))),
        (3, "max_new_tokens", json!(10 + below(rng, 20))),
        (4, "forced_eos_token_id", json!(id(rng))),
        (8, "forced_bos_token_id", json!(id(rng))),
        (2, "logprobs", Value::Null),
    ] {
        if rng.u8(..one_in) == 0 {
            request[key] = value;
        }
    }
    request
}

fn random_samplers(rng: &mut Rng, width: usize, may_need_host: bool) -> Vec<Sampler> {
    let letters = (0..width).map(|id| ["a", "b", "c", "d", "e"][id % 5]);
    let vocabulary = Vocabulary::from_tokens(letters, &[]).unwrap();
    let make = |_| {
        let options =
            SamplerOptions::new(width).vocabulary(&vocabulary).prompt(&inputs::ids(rng, 80, width));
        Sampler::with_options(&params(request(rng, width, may_need_host)), &options).unwrap()
    };
    [(); 3].map(make)[..1 + below(rng, 3)].to_vec()
}

/// The CPU's steps for a row, to its finish or its first fault.
fn on_the_cpu(sampler: &Sampler, rows: impl Iterator<Item = Vec<f32>>) -> Vec<Step> {
    let mut twin = sampler.fork();
    rows.map_while(|row| twin.sample(&row).ok()).collect()
}

async_test!(any_depth_gives_the_cpu_s_steps, async {
    let gpu = shared_gpu().await;
    for seed in seeds(48) {
        let rng = &mut Rng::with_seed(seed);
        let (width, may_need_host) = (pick(rng, &[3, 7, 40, 300, 4500]), seed % 4 == 0);
        let mut samplers = random_samplers(rng, width, may_need_host);
        let (batch, length) = (samplers.len(), if seed % 8 == 1 { 80 } else { 24 });
        // Few rows, so that the same tokens lead again and their penalties decide.
        let kinds: Vec<_> = (0..3).map(|_| inputs::row(rng, width)).collect();
        let rows: Vec<_> = (0..length * batch).map(|_| pick(rng, &kinds)).collect();
        let expected: Vec<_> = (0..batch)
            .map(|row| on_the_cpu(&samplers[row], rows.iter().skip(row).step_by(batch).cloned()))
            .collect();

        let (logits, words) = (storage(&gpu, &rows.concat()), pick(rng, &[1, 2]));
        let ids = storage(&gpu, &vec![u32::MAX; length * batch * words]);
        let run = gpu.run_ahead(&mut samplers).unwrap();
        assert!(may_need_host || run.depth() >= 16, "seed {seed}");
        let depth = run.depth().min(pick(rng, &[1, 2, 3, 8, 16, 64]));
        let mut found = vec![Vec::new(); batch];
        let mut collect = async || {
            for (all, steps) in found.iter_mut().zip(run.collect().await?) {
                all.extend(steps);
            }
            Ok::<_, logitwise::Error>(())
        };
        for step in 0..length {
            let first = (step * batch) as u64;
            let place = if words == 1 { GpuIds::u32(&ids) } else { GpuIds::i64(&ids) };
            let row = GpuLogits::new(&logits).offset(4 * first * width as u64);
            run.enqueue(row, place.offset(4 * first * words as u64)).unwrap();
            if (step + 1) % depth == 0 || step + 1 == length {
                // Each row's fault takes a call of its own.
                for _ in 0..=batch {
                    let Err(error) = collect().await else { break };
                    assert_eq!(error.code(), Code::NoTokenLeft, "seed {seed}: {error}");
                }
            }
        }
        drop(run);
        assert_eq!(found, expected, "seed {seed}: {samplers:?}");

        let written = download_words(&gpu, &ids).await;
        for (index, id) in written.chunks(words).enumerate().filter(|_| !found.concat().is_empty())
        {
            match expected[index % batch].get(index / batch) {
                Some(step) => assert_eq!(id, &[step.token, 0][..words], "seed {seed}"),
                None if depth > 1 => assert!((id[0] as usize) < width, "seed {seed}"),
                None => {}
            }
        }
    }
});

async_test!(guessed_steps_are_the_cpu_s_and_a_run_ends_at_its_first_wrong_id, async {
    let gpu = shared_gpu().await;
    let (mut wrong, mut right) = (0, 0);
    for seed in seeds(32) {
        let rng = &mut Rng::with_seed(seed);
        let (width, length) = (pick(rng, &[7, 40, 300]), 20);
        let letters = (0..width).map(|id| ["a", "b", "c", "d", "e"][id % 5]);
        let options =
            SamplerOptions::new(width).vocabulary(&Vocabulary::from_tokens(letters, &[]).unwrap());
        let guarded = |_| {
            let guards = [
                json!({ "bad_words": ["e", "cd", "dab"] }),
                json!({ "bad_words_ids": [[1, 2], [0, 0]] }),
                json!({ "no_repeat_ngram_size": 3 }),
                json!({ "dry_multiplier": 2, "dry_sequence_breakers": [] }),
                json!({ "thinking_budget": 3, "thinking_start_ids": [0], "thinking_end_ids": [2, 1] }),
                json!({}),
            ];
            let mut request = pick(rng, &guards);
            request["seed"] = json!(rng.u32(..));
            request["frequency_penalty"] = json!(rng.f32());
            request["logprobs"] = pick(rng, &[json!(2), Value::Null]);
            Sampler::with_options(&params(request), &options.clone().prompt(&[3, 0])).unwrap()
        };
        let mut samplers = [(); 2].map(guarded);
        let row: Vec<f32> = (0..width).map(|id| rng.f32() - id as f32 / 2.0).collect();
        let expected =
            samplers.each_ref().map(|one| on_the_cpu(one, vec![row.clone(); length].into_iter()));
        let (rows, ids) = ([&row[..], &row].concat(), storage(&gpu, &[0u32; 2 * 20]));
        let buffer = storage(&gpu, &rows);

        let mut found = [Vec::new(), Vec::new()];
        while found[0].len() < length {
            let (first, run) = (found[0].len(), gpu.run_ahead_guessing(&mut samplers).unwrap());
            for step in first..length.min(first + 6) {
                let logits = if seed % 2 == 0 {
                    GpuLogits::new(&buffer)
                } else {
                    GpuLogits::from_slice(&rows)
                };
                run.enqueue(logits, GpuIds::u32(&ids).offset(8 * step as u64)).unwrap();
            }
            let collected = run.collect().await.unwrap();
            found.iter_mut().zip(collected).for_each(|(all, steps)| all.extend(steps));
            let written = download_words(&gpu, &ids).await;
            let differs =
                |&step: &usize| (0..2).any(|row| written[2 * step + row] != found[row][step].token);
            let last = found[0].len() - 1;
            assert_eq!(
                (first..=last).find(differs),
                run.has_guessed_wrong().then_some(last),
                "seed {seed}"
            );
            if run.has_guessed_wrong() {
                assert_eq!(run.collect().await.unwrap_err().code(), Code::Finished);
                wrong += 1;
            }
            right += last - first;
        }
        assert_eq!(found, expected, "seed {seed}");
    }
    assert!(wrong > 20 && right > 200, "{wrong} and {right}");
});

/// A model that lives on the device: the row after a token is the one of that number in its table.
const MODEL: &str = "
    @group(0) @binding(0) var<storage, read> table: array<f32>;
    @group(0) @binding(1) var<storage, read> token: u32;
    @group(0) @binding(2) var<storage, read_write> logits: array<f32>;

    @compute @workgroup_size(1)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        logits[id.x] = table[token * arrayLength(&logits) + id.x];
    }";

async_test!(a_model_and_its_steps_can_share_one_encoder, async {
    let (gpu, width, rng) = (shared_gpu().await, 50, &mut Rng::with_seed(1));
    let table: Vec<f32> = (0..width * width).map(|_| rng.f32() * 6.0).collect();
    let request = json!({ "seed": 2, "top_p": 0.9, "frequency_penalty": 1, "penalty_window": 9 });
    let mut samplers = [sampler_after(request, width, &[7], &[])];
    let (mut twin, mut token) = (samplers[0].fork(), 7);
    let expected: Vec<_> = (0..20)
        .map(|_| {
            let step = twin.sample(&table[token * width..][..width]).unwrap();
            token = step.token as usize;
            step
        })
        .collect();

    let device = gpu.device();
    let source = wgpu::ShaderSource::Wgsl(MODEL.into());
    let model = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let (table, ids) = (storage(&gpu, &table), storage(&gpu, &[7u32]));
    let logits = storage(&gpu, &vec![0f32; width]);
    let entries = [(0, &table), (1, &ids), (2, &logits)].map(|(binding, buffer)| {
        wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() }
    });
    let layout = &model.get_bind_group_layout(0);
    let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout,
        entries: &entries,
    });

    let run = gpu.run_ahead(&mut samplers).unwrap();
    let mut found = Vec::new();
    for _ in 0..2 {
        let mut encoder = device.create_command_encoder(&Default::default());
        for _ in 0..10 {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&model);
            pass.set_bind_group(0, &bindings, &[]);
            pass.dispatch_workgroups(width as u32, 1, 1);
            drop(pass);
            run.record(&mut encoder, &logits, GpuIds::u32(&ids)).unwrap();
        }
        gpu.queue().submit([encoder.finish()]);
        found.append(&mut run.collect().await.unwrap()[0]);
    }
    assert_eq!(found, expected);
});

async_test!(steps_may_be_enqueued_while_a_collection_is_pending, async {
    let gpu = shared_gpu().await;
    let logits = storage(&gpu, &[5.0f32, 4.0, 3.0, 2.0, 1.0]);
    let mut samplers =
        [sampler(json!({ "temperature": 0, "presence_penalty": 2, "frequency_penalty": 2.0 }), 5)];
    let tokens = |rows: Vec<Vec<Step>>| rows[0].iter().map(|step| step.token).collect::<Vec<_>>();
    let run = gpu.run_ahead(&mut samplers).unwrap();
    let enqueue = || run.enqueue(&logits, None).unwrap();

    enqueue();
    let pending = run.collect();
    enqueue();
    assert_fails(run.collect().await, Code::Busy, "being collected");
    assert_eq!(tokens(pending.await.unwrap()), [0]);
    // A future that is dropped leaves its steps to the next.
    drop(run.collect());
    enqueue();
    assert_eq!(tokens(run.collect().await.unwrap()), [1, 2]);
    assert_eq!(tokens(run.collect().await.unwrap()), [0u32; 0]);
    enqueue();
    drop(run);
    assert_eq!(samplers[0].output(), [0, 1, 2]);
});

async_test!(the_counts_on_the_device_outgrow_their_first_room, async {
    let (gpu, width, length) = (shared_gpu().await, 1200, 1100);
    // Every step draws a token that has not been counted yet, and a lost count would repeat one.
    let row: Vec<f32> = (0..width).map(|id| (id * 7 % width) as f32 / width as f32).collect();
    let request = json!({ "temperature": 0, "presence_penalty": 2 });
    let mut samplers =
        [sampler(request.clone(), width), sampler_after(request, width, &[], &[857])];
    let expected = samplers.each_ref().map(|one| on_the_cpu(one, (0..length).map(|_| row.clone())));
    let logits = storage(&gpu, &row.repeat(2));
    let run = gpu.run_ahead(&mut samplers).unwrap();
    for _ in 0..length / 50 {
        (0..50).for_each(|_| run.enqueue(&logits, None).unwrap());
        run.collect().await.unwrap();
    }
    drop(run);
    for (sampler, steps) in samplers.iter().zip(expected) {
        assert!(
            sampler.output().ends_with(&steps.iter().map(|step| step.token).collect::<Vec<_>>())
        );
    }
});

async_test!(only_a_setting_that_needs_the_host_has_a_depth_of_one, async {
    let gpu = shared_gpu().await;
    let depth = |request| gpu.run_ahead(&mut [sampler(request, 9)]).unwrap().depth();
    for request in [
        json!({ "typical_p": 0.9 }),
        json!({ "adaptive_target": 0.3 }),
        json!({ "no_repeat_ngram_size": 2 }),
        json!({ "bad_words_ids": [[1, 2]] }),
        json!({ "dry_multiplier": 1, "dry_sequence_breakers": [] }),
        json!({ "thinking_budget": 3, "thinking_start_ids": [1], "thinking_end_ids": [2] }),
    ] {
        assert_eq!(depth(request.clone()), 1, "{request}");
    }
    assert_eq!(depth(json!({ "bad_words_ids": [[1]], "logprobs": 3, "min_p": 0.1 })), 64);
});

async_test!(sixteen_steps_take_one_wait_and_move_few_bytes, async {
    let (device, width, rng) = (shared_gpu().await, 151_936, &mut Rng::with_seed(0));
    let gpu = Gpu::from_device(device.device(), device.queue());
    let row = inputs::widened(&inputs::real_rows()[0], width, rng);
    let logits = storage(&gpu, &row);
    let history: Vec<u32> = (0..32_768).map(|_| below(rng, width) as u32).collect();
    for (filters, dispatches) in [
        (json!({ "temperature": 0 }), 3),
        (json!({ "top_k": 40, "top_p": 0.95 }), 3),
        (json!({ "min_p": 0.05 }), 3),
        (json!({}), 4),
        (json!({ "top_p": 0.95 }), 8),
    ] {
        let request = json!({
            "options": filters, "seed": 1,
            "repetition_penalty": 1.1, "frequency_penalty": 0.1, "presence_penalty": 0.2,
        });
        let mut samplers = [sampler_after(request, width, &history[..9000], &history[9000..])];
        let expected = on_the_cpu(&samplers[0], (0..16).map(|_| row.clone()));

        let before = gpu.stats();
        assert_eq!(gpu.sample(&mut samplers[0].fork(), &logits).await.unwrap(), expected[0]);
        assert!(gpu.stats().bytes_copied - before.bytes_copied < 64 << 10);

        let run = gpu.run_ahead(&mut samplers).unwrap();
        let before = gpu.stats();
        (0..16).for_each(|_| run.enqueue(&logits, None).unwrap());
        assert_eq!(run.collect().await.unwrap(), [expected]);
        let after = gpu.stats();
        assert_eq!(after.read_backs - before.read_backs, 1);
        assert_eq!(after.dispatches - before.dispatches, 16 * dispatches);
        assert!(after.bytes_uploaded - before.bytes_uploaded <= 16 * 2048);
        assert!(after.bytes_copied - before.bytes_copied < 64 << 10);
    }
});
