// Filters the candidates and draws one, in a single workgroup.
//
// A token's rank is one 64-bit number: its logit's key, then its id reversed. Every filter here
// keeps a prefix of the ranking, so the survivors are always the ranks from some cut up.

const LAST_ID = 0xFFFFFFu;

var<private> peak: u32;
var<private> cut: vec2u;

fn rank_of(index: u32) -> vec2u {
    let token = candidates[job.keys_at + index];
    return vec2u(LAST_ID - token, keys[job.keys_at + token]);
}

// What a candidate adds towards an operation's goal.
fn amount_of(rank: vec2u, operation: Operation) -> u32 {
    if wide_less(rank, cut) {
        return 0u;
    }
    if operation.kind == KEEP_MASS || operation.kind == DRAW {
        return weight(rank.y, peak, operation.scale);
    }
    return u32(operation.kind != KEEP_WITHIN || is_within(rank.y, peak, operation.argument));
}

// The draw goes by id alone.
fn order_of(rank: vec2u, operation: Operation) -> vec2u {
    return vec2u(rank.x, select(rank.y, 0u, operation.kind == DRAW));
}

// The place in the operation's order at which the amounts reach `goal`, which they must.
fn reach(thread: u32, listed: u32, operation: Operation, goal: vec2u) -> vec2u {
    // A short list gives each thread a candidate. A long one takes a radix selection, in which
    // each turn gives each thread one value of the next byte.
    let is_short = listed <= THREADS;
    let turns = select(select(7u, 3u, operation.kind == DRAW), 1u, is_short);
    var found = vec2u();
    var known = vec2u();
    var left = goal;
    for (var turn = turns; turn > 0u; turn--) {
        let byte = select(vec2u(1u << (8u * turn - 8u), 0u), vec2u(0u, 1u << (8u * turn - 32u)), turn > 3u);
        var key = found + byte * thread;
        var amount = vec2u();
        clear_bin(thread);
        workgroupBarrier();
        for (var index = thread; index < listed; index += THREADS) {
            let rank = rank_of(index);
            let order = order_of(rank, operation);
            if is_short {
                key = order;
                amount = vec2u(amount_of(rank, operation), 0u);
            } else if all((order & known) == found) {
                let digit = select(order.x, order.y, turn > 3u) >> countTrailingZeros(byte.x | byte.y);
                add_to_bin(digit & 255u, amount_of(rank, operation));
            }
        }
        workgroupBarrier();
        let crossed = crossing(thread, min(listed, THREADS), key, amount + mass_of_bin(thread), left);
        found = crossed.xy;
        left = crossed.zw;
        known |= byte * 255u;
    }
    return found;
}

@compute @workgroup_size(THREADS)
fn choose_token(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    job = jobs[group.y];
    let state = &states[group.y];
    peak = atomicLoad(&(*state).peak);
    let listed = broadcast(thread, vec4u(atomicLoad(&(*state).listed))).x;
    var outcome = Outcome();
    outcome.token = job.given_token;
    // No filter may cut above this.
    var highest_cut = vec2u(~0u);

    for (var at = jobs[group.y].operations_at; at < jobs[group.y].operations_end; at += OPERATION_WORDS) {
        let operation = load_operation(at);
        var own = vec2u();
        for (var index = thread; index < listed; index += THREADS) {
            own = wide_add(own, vec2u(amount_of(rank_of(index), operation), 0u));
        }
        var total = sum(thread, own);
        var goal = vec2u(min(operation.argument, total.x), 0u);
        if operation.kind == KEEP_WITHIN {
            goal = total;
        } else if operation.kind == KEEP_MASS {
            goal = select(share(total, operation.argument), (*state).goal, at == job.lead_at);
        } else if operation.kind == DRAW {
            goal = select(draw_goal(total), (*state).goal, at == job.lead_at);
        }
        total = select(total, (*state).total, at == job.lead_at);
        outcome.total_low = total.x;
        outcome.total_high = total.y;

        let place = reach(thread, listed, operation, goal);
        if operation.kind == DRAW {
            outcome.token = LAST_ID - place.x;
        } else if operation.kind == PROTECT {
            highest_cut = place;
        } else {
            let is_protected = operation.kind != REPORT && wide_less(highest_cut, place);
            let next = select(place, highest_cut, is_protected);
            cut = select(cut, next, wide_less(cut, next));
        }
    }

    if thread == 0u {
        clear_bin(0u);
    }
    workgroupBarrier();
    if words[job.operations_end - OPERATION_WORDS] == REPORT {
        for (var index = thread; index < listed; index += THREADS) {
            let rank = rank_of(index);
            if !wide_less(rank, cut) {
                let at = job.outcome_at + OUTCOME_WORDS + 2u * atomicAdd(&bins[0].count, 1u);
                results[at] = LAST_ID - rank.x;
                results[at + 1u] = bits_of(rank.y);
            }
        }
    }
    workgroupBarrier();
    if thread == 0u {
        let token = min(outcome.token, job.token_count - 1u);
        outcome.has_run = HAS_RUN;
        outcome.invalid = atomicLoad(&(*state).invalid);
        outcome.peak = bits_of(peak);
        outcome.logit = bits_of(keys[job.keys_at + token]);
        outcome.raw_logit = made_valid(load_logit(token));
        outcome.reported = atomicLoad(&bins[0].count);
        store_outcome(job.outcome_at, outcome);
    }
}
