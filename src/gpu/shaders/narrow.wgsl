// Runs a job's operations on its list of candidates, in a single workgroup.
//
// Nearly every operation asks one question: going down the candidates, at which of them do their
// amounts add up to a goal? The amount is 1 for a count and the weight for a mass, and the order
// is by rank, or for the draw by place.

// The lowest rank that survives.
var<private> cut: vec2u;

// What a candidate adds towards an operation's goal.
fn amount_of(rank: vec2u, operation: Operation) -> u32 {
    let kind = operation.kind;
    let is_in = rank.y > MASKED_KEY && (kind == BOUND || kind == PROTECT || !wide_less(rank, cut));
    let is_mass = kind == KEEP_MASS || kind == KEEP_BAND || kind == DRAW;
    return select(0u, select(1u, weight(rank.y, operation.scale), is_mass), is_in);
}

fn order_of(rank: vec2u, operation: Operation) -> vec2u {
    return select(rank, vec2u(~0u, rank.x), operation.kind == DRAW);
}

fn goal_of(operation: Operation, total: vec2u) -> vec2u {
    switch operation.kind {
        case KEEP_MASS: { return share(total, operation.argument); }
        case KEEP_BAND: { return wide_note(BAND_GOAL); }
        case DRAW: { return draw_goal(total); }
        default: { return vec2u(min(operation.argument, total.x), 0u); }
    }
}

// The sum of the amounts, and the highest and lowest upper word among the orders that have any.
struct Survey {
    total: vec2u,
    highest: u32,
    lowest: u32,
}

var<workgroup> extremes: array<atomic<u32>, 2>;

fn survey(thread: u32, length: u32, operation: Operation) -> Survey {
    if thread == 0u {
        set_bin(0u, vec2u());
        atomicStore(&extremes[0], 0u);
        atomicStore(&extremes[1], ~0u);
    }
    workgroupBarrier();
    var own = Survey(vec2u(), 0u, ~0u);
    for (var index = thread; index < length; index += THREADS) {
        let rank = listed(index);
        let amount = amount_of(rank, operation);
        if amount != 0u {
            let word = order_of(rank, operation).y;
            own = Survey(wide_add(own.total, vec2u(amount, 0u)), max(own.highest, word), min(own.lowest, word));
        }
    }
    if any(own.total != vec2u()) {
        add_to_bin(0u, own.total);
        atomicMax(&extremes[0], own.highest);
        atomicMin(&extremes[1], own.lowest);
    }
    workgroupBarrier();
    let whole = Survey(amount_in_bin(0u), atomicLoad(&extremes[0]), atomicLoad(&extremes[1]));
    workgroupBarrier();
    return whole;
}

var<workgroup> in_window: atomic<u32>;
var<workgroup> last_in_window: Wide;

// A radix select: the rank of the candidate at which the amounts reach the operation's goal, or 0
// if none has any.
//
// A window of 2^bits orders from `top` down always holds that candidate, and `goal` is what those
// above the window leave. Each turn divides the window into a bin for each thread, and goes on
// with one of them, until a single candidate is left. Orders differ, so that takes ten divisions
// at most; on a real row it takes two. Amounts are integers, so the order in which threads add them
// cannot change a bin. A shader cannot assert, so the tests hold each of its tokens to a full sort.
fn reach(thread: u32, length: u32, operation: Operation, whole: Survey) -> vec2u {
    var goal = goal_of(operation, whole.total);
    var top = vec2u(~0u, whole.highest);
    var bits = 64u - countLeadingZeros(whole.highest - whole.lowest);
    for (var turn = 0u; turn <= 10u; turn++) {
        set_bin(thread, vec2u());
        if thread == 0u {
            atomicStore(&in_window, 0u);
        }
        workgroupBarrier();
        let bin_bits = max(bits, THREAD_BITS) - THREAD_BITS;
        var own = 0u;
        var last = vec2u();
        for (var index = thread; index < length; index += THREADS) {
            let rank = listed(index);
            let amount = amount_of(rank, operation);
            let order = order_of(rank, operation);
            let bin = wide_right(wide_subtract(top, order), bin_bits);
            if amount != 0u && !wide_less(top, order) && wide_less(bin, vec2u(1u << (bits - bin_bits), 0u)) {
                add_to_bin(bin.x, vec2u(amount, 0u));
                own++;
                last = rank;
            }
        }
        if own != 0u {
            atomicAdd(&in_window, own);
            atomicStore(&last_in_window.low, last.x);
            atomicStore(&last_in_window.high, last.y);
        }
        if workgroupUniformLoad(&in_window) <= 1u {
            break;
        }
        let found = crossing(thread, scan(thread, amount_in_bin(thread)), goal);
        goal = found.left;
        top = wide_subtract(top, wide_left(found.thread, bin_bits));
        bits = bin_bits;
    }
    let last = vec2u(atomicLoad(&last_in_window.low), atomicLoad(&last_in_window.high));
    return select(vec2u(), last, any(whole.total != vec2u()));
}

// Fills the list as the operation asks, and returns its length.
fn list_for(thread: u32, operation: Operation, bound: vec2u) -> u32 {
    // Four sets for each token wanted leave few of the best sharing one.
    let sets = min(max(4u * min(operation.argument, job.blocks), THREADS), job.blocks);
    if operation.source != LIST_AS_IT_IS && thread == 0u {
        atomicStore(&board[job.board_at + LISTED], select(0u, sets, operation.source == BLOCK_MAXIMA));
    }
    storageBarrier();
    if operation.source == BLOCK_MAXIMA {
        list_maxima(thread, sets);
    } else if operation.source != LIST_AS_IT_IS {
        list_row(thread, select(cut, bound, operation.source == ROW_FROM_BOUND));
    }
    storageBarrier();
    return note(LISTED);
}

// Writes the survivors from `lowest` up after the job's outcome.
fn report(thread: u32, length: u32, lowest: vec2u) {
    for (var index = thread; index < length; index += THREADS) {
        let rank = listed(index);
        if rank.y > MASKED_KEY && !wide_less(rank, lowest) {
            let at = job.outcome_at + OUTCOME_WORDS + 2u * atomicAdd(&board[job.board_at + REPORTED], 1u);
            results[at] = place_of(rank) - skew();
            results[at + 1u] = bits_of(rank.y);
        }
    }
}

// Mesa's software adapter ends every loop of a thread that has taken 65,535 turns in all, and says
// nothing. A flat row of a million tokens can get there, and must not pass for a step.
fn notice_cut_loops() {
    var turns = 0u;
    while turns < 3u + call.zero {
        turns++;
    }
    if turns != 3u {
        atomicStore(&board[job.board_at + WAS_CUT_SHORT], 1u);
    }
}

@compute @workgroup_size(THREADS)
fn narrow(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    begin(group);
    if skips(group, NARROW) {
        return;
    }
    peak = note(PEAK);
    var bound = vec2u();
    // No filter may cut above this.
    var highest_cut = vec2u(~0u);
    var drawn = vec2u();
    var total = vec2u();

    let first = load_call(0u).operations_at;
    for (var at = job_of(group).operations_at; at < job_of(group).operations_end; at += OPERATION_WORDS) {
        let operation = load_operation(first + at);
        var rank = vec2u();
        if operation.kind == KEEP_WITHIN {
            rank = vec2u(0u, lowest_key(operation.argument, bitcast<u32>(1.0f)));
        } else {
            let length = list_for(thread, operation, bound);
            let whole = survey(thread, length, operation);
            rank = reach(thread, length, operation, whole);
            total = whole.total;
            if operation.kind == REPORT {
                report(thread, length, rank);
            }
        }
        switch operation.kind {
            // With too few sets, any token may be among the best.
            case BOUND: { bound = select(rank, vec2u(), total.x < operation.argument); }
            case PROTECT: { highest_cut = rank; }
            case DRAW: { drawn = rank; }
            case REPORT: {}
            default: { cut = select(cut, rank, wide_less(cut, rank)); }
        }
        cut = select(cut, highest_cut, wide_less(highest_cut, cut));
    }

    notice_cut_loops();
    if skips(group, DRAW_TOKEN) {
        storageBarrier();
        conclude(thread, drawn, total);
    } else if thread == 0u {
        set_wide_note(CUT, cut);
    }
}
