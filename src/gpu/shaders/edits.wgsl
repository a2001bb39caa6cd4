// Applies biases and penalties exactly as `Formula::penalize` does, operation for operation.

// The ledger has the number of a job's edits, and then the edits in no order.
fn edit_count() -> u32 {
    return ledger[job.edits_at];
}

fn edit_at(index: u32) -> u32 {
    return job.edits_at + 1u + index * EDIT_WORDS;
}

fn penalized(edit: Edit, logit: u32) -> u32 {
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
            x = to_portable(add(x, edit.bias));
        } else if stage == PRESENCE_FREQUENCY && edit.counted > 0u {
            let for_frequency = to_portable(multiply(rounded(f32(edit.counted)), job.frequency));
            x = to_portable(subtract(to_portable(subtract(x, job.presence)), for_frequency));
        } else if stage == REPETITION && edit.repeated > 0u {
            x = to_portable(multiply(x, select(job.repetition, job.inverse_repetition, x < SIGN)));
        } else if stage == DRY {
            x = to_portable(subtract(x, edit.dry));
        }
    }
    return x;
}

// One thread for each edit. The caller's logits stay as they are: the token is marked as touched,
// and its final key goes to a table of which nothing else is written or read.
@compute @workgroup_size(THREADS)
fn penalize(@builtin(workgroup_id) group: vec3u, @builtin(global_invocation_id) id: vec3u) {
    begin(group);
    if skips(group, PENALIZE) || id.x >= edit_count() {
        return;
    }
    let edit = load_edit(edit_at(id.x));
    let place = edit.index + skew();
    let bit = 1u << (place % BLOCK);
    if (allowed_in(place / BLOCK) & bit) != 0u {
        let logit = penalized(edit, made_valid(load_logit(first_element() + edit.index)));
        tables[edited_at(place)] = key_of(select(logit, MASKED, (edit.bans & job.bans) != 0u));
        atomicOr(&board[touched_at(place / BLOCK)], bit);
    }
}

@compute @workgroup_size(THREADS)
fn penalize_in_place(@builtin(workgroup_id) group: vec3u, @builtin(global_invocation_id) id: vec3u) {
    begin(group);
    if id.x >= edit_count() {
        return;
    }
    let edit = load_edit(edit_at(id.x));
    let element = first_element() + edit.index;
    let word = atomicLoad(&logits_in_place[word_of(element)]);
    let logit = logit_in(word, element);
    if is_finite(logit) {
        let after = penalized(edit, logit);
        let shift = element % 2u * 16u;
        let half_change = (((word >> shift) & 0xFFFFu) ^ to_half(after)) << shift;
        atomicXor(&logits_in_place[word_of(element)], select(half_change, word ^ after, call.dtype == F32));
    }
}
