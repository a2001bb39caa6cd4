//! The CPU's figures, as Markdown. `cargo bench --bench cpu -- hard` runs only the sections whose
//! title holds that word.

mod support;

use logitwise::half::f16;
use logitwise::ndarray::Array2;
use logitwise::{Abilities, Action, CacheRecord, Draft, Generation, GenerationOptions};
use logitwise::{BeamSearch, ParseOptions, Sampler, SamplerOptions, Vocabulary};
use logitwise::{sample_batch, validate_params};
use serde_json::{Value, json};
use support::*;

const IN_READS: [&str; 7] = ["Row", "One read", "greedy", "chat", "min-p", "nucleus", "plain"];

/// One read of `rows`, and then each workload.
fn workload_line(name: &str, rows: &[Vec<f32>], time: impl Fn(&Value) -> f64) -> Line<6> {
    let [greedy, chat, min_p, nucleus, plain] = workloads().map(|(_, request)| time(&request));
    (name.to_owned(), [read_time(rows), greedy, chat, min_p, nucleus, plain])
}

fn print_in_reads(lines: Vec<Line<6>>) {
    for (name, [read, times @ ..]) in lines {
        let cells = times.map(|time| format!("{time:.1} ({:.1})", time / read));
        println!("| {name} | {read:.1} | {} |", cells.join(" | "));
    }
}

fn workload_lines(width: usize) -> Vec<Line<6>> {
    let rows = rows(width);
    let history = history(&rows, 1024);
    let with_penalties = |request: &Value| sampler(&penalised(request), width, &history);
    let line = |name: &str, time: &dyn Fn(&Value) -> f64| {
        workload_line(&format!("{width}, {name}"), &rows, time)
    };
    let mut lines = vec![
        line("penalties", &|request| step_time(&mut with_penalties(request), &rows)),
        line("no penalties", &|request| step_time(&mut sampler(request, width, &[]), &rows)),
    ];
    if width == WIDE {
        let halves: Vec<Vec<f16>> =
            rows.iter().map(|row| row.iter().map(|&x| f16::from_f32(x)).collect()).collect();
        lines.push(line("penalties, f16", &|request| {
            step_time(&mut with_penalties(request), &halves)
        }));
        lines.push(line("penalties, logprobs 5", &|request| {
            step_time(&mut with_penalties(&with(request, json!({ "logprobs": 5 }))), &rows)
        }));
    }
    lines
}

fn workload_table() {
    if section("Workloads: µs a step (reads of the row)", &IN_READS) {
        print_in_reads(in_rounds(|| [WIDE, 32_000, 262_144].map(workload_lines).concat()));
    }
}

fn hard_table() {
    if !section("Hard rows, with penalties: µs a step (reads of the row)", &IN_READS) {
        return;
    }
    let real = rows(WIDE);
    let (hard, history) = (hard_rows(&real), history(&real, 1024));
    print_in_reads(in_rounds(|| {
        let lines = hard.iter().map(|(name, rows, more)| {
            workload_line(name, rows, |request| {
                step_time(&mut sampler(&harder(request, more), WIDE, &history), rows)
            })
        });
        lines.collect()
    }));
}

fn filter_table() {
    if !section("Costlier filters, with penalties", &["Filter", "µs a step", "Reads of the row"]) {
        return;
    }
    let rows = rows(WIDE);
    let history = history(&rows, 1024);
    let filters = [
        ("XTC, always firing", json!({ "xtc_probability": 1 })),
        ("top-n-sigma 1", json!({ "top_n_sigma": 1 })),
        ("dynamic temperature ± 0.5", json!({ "dynatemp_range": 0.5 })),
        ("top-p 0.95 at temperature 1.5", json!({ "top_p": 0.95, "temperature": 1.5 })),
    ];
    let line = |(name, request): &(&str, Value)| {
        let time = step_time(&mut sampler(&penalised(request), WIDE, &history), &rows);
        (name.to_string(), [time, read_time(&rows)])
    };
    for (name, [time, read]) in in_rounds(|| filters.iter().map(line).collect()) {
        println!("| {name} | {time:.1} | {:.1} |", time / read);
    }
}

fn history_table() {
    if !section("History: µs a step", &["Step", "128 tokens", "4,096", "32,768", "32,768 over 128"])
    {
        return;
    }
    let rows = rows(WIDE);
    let vocabulary = Vocabulary::from_tokens((0..WIDE).map(|id| format!(" w{id}")), &[]).unwrap();
    let chat = &workloads()[1].1;
    let with_text = with(
        chat,
        json!({ "stop": ["\n\n", "User:", " w1 w1 x", "</answer>"], "no_repeat_ngram_size": 3 }),
    );
    let dry = with(chat, json!({ "dry_multiplier": 0.8 }));
    let steps = [
        ("chat with penalties", penalised(chat), usize::MAX),
        ("chat with four stops and n-gram bans", with_text, usize::MAX),
        ("chat with DRY, on a loop of 50 tokens", dry.clone(), 50),
        ("chat with DRY, on one token repeated", dry, 1),
    ];
    let line = |(name, request, period): &(&str, Value, usize)| {
        let times = [128, 4096, 32_768].map(|length| {
            let options = SamplerOptions::new(WIDE).vocabulary(&vocabulary);
            let mut sampler = Sampler::with_options(&params(request), &options).unwrap();
            let tokens: Vec<u32> =
                history(&rows, length.min(*period)).into_iter().cycle().take(length).collect();
            sampler.reset(&tokens).unwrap();
            step_time(&mut sampler, &rows)
        });
        (name.to_string(), times)
    };
    for (name, [short, middle, long]) in in_rounds(|| steps.iter().map(line).collect()) {
        println!("| {name} | {short:.1} | {middle:.1} | {long:.1} | {:.2} |", long / short);
    }
}

fn guard_table() {
    if !section("Guards: µs a chat step with penalties", &["Guard", "Without", "With", "Ratio"]) {
        return;
    }
    let (rows, mut rng) = (rows(WIDE), fastrand::Rng::with_seed(4));
    let mut word = |lengths: std::ops::Range<usize>| -> String {
        // By how often English uses them, roughly.
        let letters = b"eeeeeetttttaaaaooooiiinnnssshhhrrrddllcumwfgypbvk";
        (0..rng.usize(lengths)).map(|_| char::from(letters[rng.usize(..letters.len())])).collect()
    };
    let pieces: Vec<String> =
        (0..WIDE).map(|id| [" ", ""][id % 2].to_owned() + &word(2..9)).collect();
    let words: Vec<String> = (0..1000).map(|_| word(4..10)).collect();
    let boosts: Value = words.iter().map(|word| (word, 5)).collect();
    let options =
        SamplerOptions::new(WIDE).vocabulary(&Vocabulary::from_tokens(pieces, &[]).unwrap());
    // The made-up pieces repeat, so that far more of them begin a phrase than in a real vocabulary.
    let recorded: Value = serde_json::from_str(include_str!("../fixtures/tokens.json")).unwrap();
    let piece = |id: usize| recorded["tokens"][id].as_str().map_or(format!("#{id}"), str::to_owned);
    let real = SamplerOptions::new(WIDE)
        .vocabulary(&Vocabulary::from_tokens((0..WIDE).map(piece), &[]).unwrap());
    let loops =
        |size: u32| json!({ "repetition_detection": { "max_pattern_size": size, "min_count": 8 } });
    let guards = [
        ("1,000 bad words", json!({ "bad_words": words }), 1024),
        ("1,000 banned phrases", json!({ "banned_strings": words }), 1024),
        ("1,000 boosted phrases", json!({ "boost_phrases": boosts }), 64),
        ("1,000 boosted phrases, on SmolLM2's tokens", json!({ "boost_phrases": boosts }), 64),
        ("Loops of up to 100 tokens, at 32,768 of history", loops(100), 32_768),
        ("Loops of up to 4,096 tokens, at 32,768 of history", loops(4096), 32_768),
    ];
    let line = |(name, guard, length): &(&str, Value, usize)| {
        let chat = penalised(&workloads()[1].1);
        let options = if name.contains("SmolLM2") { &real } else { &options };
        let times = [chat.clone(), with(&chat, guard.clone())].map(|request| {
            let mut sampler = Sampler::with_options(&params(&request), options).unwrap();
            sampler.reset(&history(&rows, *length)).unwrap();
            // What a guard must look at depends on the last token.
            let after = |last: u32| {
                sampler.rollback(1).and_then(|_| sampler.accept(last)).unwrap();
                step_time(&mut sampler, &rows)
            };
            history(&rows, 16).into_iter().map(after).sum::<f64>() / 16.0
        });
        (name.to_string(), times)
    };
    for (name, [without, guarded]) in in_rounds(|| guards.iter().map(line).collect()) {
        println!("| {name} | {without:.1} | {guarded:.1} | {:.2} |", guarded / without);
    }
}

/// The loop's own time for each token of a prompt and a reply, on a model that takes none.
fn loop_time(prompt: &[u32], reply: &[u32], draft: Draft) -> [f64; 2] {
    let cache = &mut CacheRecord::new(Abilities {
        can_cut: true,
        returns_rows: true,
        tokens_per_pass: usize::MAX,
        ..Abilities::default()
    });
    let request = params(&json!({ "temperature": 0, "max_new_tokens": reply.len() }));
    let (options, decoding) = (
        SamplerOptions::new(1024).prompt(prompt),
        GenerationOptions { draft, ..Default::default() },
    );
    let mut generation = Generation::new(&request, &options, decoding, cache).unwrap();
    let (mut times, mut length) = ([0.0; 2], 0);
    while length < reply.len() {
        let mut row = [0.0; 1024];
        row[reply[length] as usize] = 1.0;
        times[usize::from(length > 0)] += microseconds(|| match generation.poll(cache).unwrap() {
            Action::Forward { .. } => generation.confirm(cache).unwrap(),
            Action::Feed(_) => generation.feed(&row, cache).unwrap(),
            Action::Step(_) => length += 1,
            _ => {}
        });
    }
    [times[0] / prompt.len() as f64, times[1] / reply.len() as f64]
}

fn draft_table() {
    if !section(
        "Drafts: µs that the index adds for each token",
        &["History", "Of the prompt", "Of the reply"],
    ) {
        return;
    }
    let tokens: Vec<u32> =
        history(&rows(RECORDED), 100_500).iter().map(|token| token % 1024).collect();
    for length in [1000, 100_000] {
        let (prompt, reply) = tokens[..length + 500].split_at(length);
        let added = |part: usize| {
            let [with, without] = [Draft::Auto, Draft::Tokens(0)]
                .map(|draft| median((0..9).map(|_| loop_time(prompt, reply, draft)[part])));
            with - without
        };
        println!("| {length} | {:.2} | {:.2} |", added(0), added(1));
    }
}

fn batch_of(rows: &[Vec<f32>], size: usize) -> Array2<f32> {
    Array2::from_shape_fn((size, rows[0].len()), |(row, id)| rows[row % rows.len()][id])
}

fn batch_time(samplers: &mut [Sampler], logits: &Array2<f32>) -> f64 {
    median((0..41).map(|_| {
        let time = microseconds(|| sample_batch(samplers, logits.view()).unwrap());
        samplers.iter_mut().for_each(|sampler| drop(sampler.rollback(1)));
        time
    }))
}

fn thread_table() {
    if !section(
        "Threads: µs for a batch of 32, with penalties",
        &["Workload", "One thread", "Two", "Gain"],
    ) {
        return;
    }
    let rows = rows(WIDE);
    let (logits, history) = (batch_of(&rows, 32), history(&rows, 1024));
    let pools =
        [1, 2].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    let line = |(name, request): (&str, Value)| {
        let mut samplers = vec![sampler(&penalised(&request), WIDE, &history); 32];
        let times =
            pools.each_ref().map(|pool| pool.install(|| batch_time(&mut samplers, &logits)));
        (name.to_owned(), times)
    };
    for (name, [one, two]) in in_rounds(|| workloads().map(line).into()) {
        println!("| {name} | {one:.0} | {two:.0} | {:.2} |", one / two);
    }
}

fn beam_table() {
    if !section(
        "Beams: µs a step, with penalties",
        &["Beams", "Beam step", "As many plain steps with logprobs", "Ratio"],
    ) {
        return;
    }
    let rows = rows(WIDE);
    let options = SamplerOptions::new(WIDE).prompt(&history(&rows, 1024));
    let line = |width: usize| {
        let flat: Vec<Vec<f32>> = (0..rows.len().min(16))
            .map(|first| rows.iter().cycle().skip(first).take(width).flatten().copied().collect())
            .collect();
        let mut started =
            BeamSearch::new(&params(&penalised(&json!({ "num_beams": width }))), &options).unwrap();
        started.step(&rows[0]).unwrap();
        let beams = measure(&flat, |logits| {
            let mut beams = started.clone();
            microseconds(|| beams.step(logits).unwrap())
        });
        let one = Sampler::with_options(&params(&penalised(&json!({ "logprobs": 0 }))), &options)
            .unwrap();
        let plain = measure(&flat, |logits| {
            let mut samplers = vec![one.clone(); width];
            microseconds(|| {
                samplers
                    .iter_mut()
                    .zip(logits.chunks(WIDE))
                    .for_each(|(sampler, row)| drop(sampler.sample(row)))
            })
        });
        (width.to_string(), [beams, plain])
    };
    for (width, [beams, plain]) in in_rounds(|| [4, 8].map(line).into()) {
        println!("| {width} | {beams:.0} | {plain:.0} | {:.2} |", beams / plain);
    }
}

fn validation_table() {
    if !section("Validation: µs a request", &["Request", "validate_params"]) {
        return;
    }
    let short = json!({ "temperature": 0.7, "top_p": 0.9 });
    let more = json!({ "seed": 1, "max_tokens": 256, "stop": ["\n\n", "User:"] });
    let chat = with(&penalised(&workloads()[1].1), more);
    let options = ParseOptions::new().vocab_size(WIDE);
    let line = |(name, request): (&str, &Value)| {
        let text = request.to_string();
        let time = median((0..1001).map(|_| microseconds(|| validate_params(&text, &options))));
        (name.to_owned(), [time])
    };
    let requests = [("Two settings", &short), ("Chat with penalties and stops", &chat)];
    for (name, [time]) in in_rounds(|| requests.map(line).into()) {
        println!("| {name} | {time:.1} |");
    }
}

fn scale_table() {
    if !section("Ten times the size", &["What", "Usual", "Ten times", "Ratio"]) {
        return;
    }
    let line = |name: &str, cost: &dyn Fn(usize) -> f64| {
        let [usual, large] = [1, 10].map(cost);
        println!("| {name} | {usual:.0} | {large:.0} | {:.1} |", large / usual);
    };
    let few = |width| widened(rows(RECORDED).into_iter().take(4).collect(), width);
    let (nucleus, usual) = (penalised(&workloads()[3].1), few(WIDE));
    line("Vocabulary of 151,936: one read, µs", &|times| read_time(&few(times * WIDE)));
    line("… a nucleus step, µs", &|times| {
        step_time(&mut sampler(&nucleus, times * WIDE, &history(&usual, 1024)), &few(times * WIDE))
    });
    let bytes = |work: &mut (dyn FnMut() + Send)| {
        // A new thread, which has no workspace yet.
        std::thread::scope(|scope| {
            scope
                .spawn(|| allocation_counter::measure(work).bytes_max as f64 / 1024.0)
                .join()
                .unwrap()
        })
    };
    line("… its thread's workspace, KiB", &|times| {
        let (mut sampler, rows) = (sampler(&nucleus, times * WIDE, &[]), few(times * WIDE));
        bytes(&mut || drop(sampler.sample(&rows[0])))
    });
    let long = with(&nucleus, json!({ "no_repeat_ngram_size": 4 }));
    let tokens = history(&usual, 320_000);
    let load = |times: usize| sampler(&long, WIDE, &tokens[..times * 32_000]);
    line("History of 32,000, with n-gram bans: loading, µs", &|times| {
        median((0..9).map(|_| microseconds(|| load(times))))
    });
    line("… a nucleus step, µs", &|times| step_time(&mut load(times), &usual));
    line("… memory, KiB", &|times| bytes(&mut || drop(load(times))));
    let one = sampler(&nucleus, WIDE, &tokens[..1024]);
    line("Batch of 32: a nucleus step, µs", &|times| {
        batch_time(&mut vec![one.clone(); 32 * times], &batch_of(&usual, 32 * times))
    });
}

fn main() {
    let rows = rows(RECORDED);
    let distinct =
        history(&rows, 1024).into_iter().collect::<std::collections::BTreeSet<u32>>().len();
    println!(
        "\n## CPU, {}\n\n{} rows; {distinct} of the 1,024 tokens of history are distinct.",
        logitwise::simd_level(),
        rows.len()
    );
    for table in [
        workload_table,
        hard_table,
        filter_table,
        history_table,
        guard_table,
        draft_table,
        thread_table,
        beam_table,
        validation_table,
        scale_table,
    ] {
        table();
    }
}
