// The end of a job: writes its outcome, hands the token to the model, and counts it.

var<workgroup> has_edit: atomic<u32>;

// Adds `change` to an edit's count in each of `windows`.
fn count_in(edit: ptr<function, Edit>, windows: u32, change: u32) {
    (*edit).repeated += select(0u, change, (windows & REPETITION_WINDOW) != 0u);
    (*edit).counted += select(0u, change, (windows & FREQUENCY_WINDOW) != 0u);
}

// Does what `Tally::record` does: the token enters the penalties' windows, and an old one may
// leave. No edit is read and written by different threads.
fn count_token(thread: u32, token: u32) {
    if thread == 0u {
        atomicStore(&has_edit, 0u);
    }
    workgroupBarrier();
    let edits = select(0u, edit_count(), job.entering != 0u);
    var leaving = job.leaving_token;
    if job.leaving_at != 0u {
        leaving = ledger[job.leaving_at];
    }
    for (var index = thread; index < edits; index += THREADS) {
        // Skipping has its own loop, so that threads skip together and then update together.
        while index < edits && ledger[edit_at(index)] != token && ledger[edit_at(index)] != leaving {
            index += THREADS;
        }
        if index < edits {
            var edit = load_edit(edit_at(index));
            count_in(&edit, select(0u, job.entering, edit.index == token), 1u);
            count_in(&edit, select(0u, job.leaving, edit.index == leaving), ~0u);
            store_edit(edit_at(index), edit);
            atomicOr(&has_edit, u32(edit.index == token));
        }
    }
    storageBarrier();
    workgroupBarrier();
    if thread == 0u && job.entering != 0u {
        ledger[job.recent_at] = token;
        if atomicLoad(&has_edit) == 0u {
            var edit = Edit();
            edit.index = token;
            count_in(&edit, job.entering, 1u);
            store_edit(edit_at(edits), edit);
            ledger[job.edits_at] = edits + 1u;
        }
    }
}

// Every thread must call this, with the same arguments. Even a row without a token gets a valid id.
fn conclude(thread: u32, drawn: vec2u, total: vec2u) {
    let token = min(select(job.given_token, place_of(drawn) - skew(), job.given_token == NONE), job.token_count - 1u);
    count_token(thread, token);
    if thread != 0u {
        return;
    }
    var outcome = Outcome();
    outcome.has_run = select(0u, HAS_RUN, note(WAS_CUT_SHORT) == 0u);
    outcome.first_invalid = ~note(INVALID);
    outcome.invalid_logit = load_logit(first_element() + min(outcome.first_invalid, job.token_count - 1u));
    outcome.token = token;
    outcome.logit = bits_of(drawn.y);
    outcome.raw_logit = made_valid(load_logit(first_element() + token));
    outcome.peak = bits_of(peak);
    outcome.total_low = total.x;
    outcome.total_high = total.y;
    outcome.reported = note(REPORTED);
    store_outcome(job.outcome_at, outcome);
    if job.id_at != NONE {
        results[call.ids_at + job.id_at] = token;
    }
}
