// Bias and penalties: the twin of `Formula::penalise`, operation for operation.

// How many of the job's edits are for tokens below `token`.
fn edits_below(token: u32) -> u32 {
    var low = 0u;
    var high = job.edit_count;
    while low < high {
        let middle = (low + high) / 2u;
        if words[job.edits_at + middle * EDIT_WORDS] < token {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    return low;
}

fn penalise(edit: Edit, logit: u32) -> u32 {
    if logit == MASKED {
        return MASKED;
    }
    var x = flush(logit);
    for (var stages = job.penalty_order; stages != 0u; stages >>= 4u) {
        let stage = stages & 15u;
        if stage == BIAS {
            if edit.bias == MASKED {
                return MASKED;
            }
            x = settle(add(x, edit.bias));
        } else if stage == PRESENCE_FREQUENCY && edit.counted > 0u {
            let for_frequency = settle(multiply(rounded(f32(edit.counted)), job.frequency));
            x = settle(subtract(settle(subtract(x, job.presence)), for_frequency));
        } else if stage == REPETITION && edit.repeated > 0u {
            x = settle(multiply(x, select(job.repetition, job.inverse_repetition, x < SIGN)));
        } else if stage == DRY {
            x = settle(subtract(x, edit.dry));
        }
    }
    return x;
}

// One thread for each edit.
@compute @workgroup_size(THREADS)
fn penalise_in_place(@builtin(global_invocation_id) id: vec3u) {
    job = jobs[id.y];
    if id.x < job.edit_count {
        let edit = load_edit(job.edits_at + id.x * EDIT_WORDS);
        let logit = load_logit(edit.index);
        if is_finite(logit) {
            store_logit(edit.index, penalise(edit, logit));
        }
    }
}
