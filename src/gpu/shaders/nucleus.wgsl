// Top-p with no filter before it, whose nucleus may be much of the row.
//
// The row's mass is sorted into bins by depth below the peak. The bin in which the mass reaches
// its goal is the band: only its tokens are listed, and `narrow` finds the cutoff among them. The
// host sizes the bins so that the last holds the tokens that are too light to be that cutoff. Those
// are most of a real row, and are summed without atomics.

const LAST_BIN = THREADS - 1u;

fn bin_of(key: u32) -> u32 {
    return u32(float(min(depth(key, job.bins_per_logit), bitcast<u32>(f32(LAST_BIN)))));
}

fn has_own_bin(key: u32) -> bool {
    return depth(key, job.bins_per_logit) < bitcast<u32>(f32(LAST_BIN));
}

// A whole chunk of weights below this fits one word, and so one atomic for each.
const NEVER_CARRIES = ~0u / (THREADS * BLOCK);

var<workgroup> small_amounts: array<atomic<u32>, THREADS>;

// The lowest key of a bin.
fn bottom_of(bin: u32) -> u32 {
    let limit = select(bitcast<u32>(f32(bin + 1u)) - 1u, ~0u, bin == LAST_BIN);
    return lowest_key(limit, job.bins_per_logit);
}

@compute @workgroup_size(THREADS)
fn fill_bins(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    begin(group);
    if skips(group, FILL_BINS) {
        return;
    }
    peak = note(PEAK);
    set_bin(thread, vec2u());
    atomicStore(&small_amounts[thread], 0u);
    workgroupBarrier();
    let index = group.x * THREADS + thread;
    if has_weight(index, job.nucleus_scale) {
        let block = open(index);
        var light = vec2u();
        var binned = 0u;
        var heavy = 0u;
        for (var quad = 0u; quad < QUADS; quad++) {
            let keys = plain_keys(block, quad, raw_quad(block, quad));
            let amounts = weights(keys, job.nucleus_scale);
            let is_binned = vec4(has_own_bin(keys.x), has_own_bin(keys.y), has_own_bin(keys.z), has_own_bin(keys.w));
            light = add_weights(light, select(amounts, vec4u(), is_binned));
            binned |= set_of(quad, is_binned);
            heavy |= set_of(quad, is_binned & (amounts >= vec4u(NEVER_CARRIES)));
        }
        add_to_bin(LAST_BIN, light);
        for (var rest = binned & block.plain & ~heavy; rest != 0u; rest &= rest - 1u) {
            let key = plain_key(block.first_place + firstTrailingBit(rest));
            atomicAdd(&small_amounts[bin_of(key)], weight(key, job.nucleus_scale));
        }
        for (var rest = heavy | block.touched; rest != 0u; rest &= rest - 1u) {
            let key = first_of(block, rest).y;
            add_to_bin(bin_of(key), vec2u(weight(key, job.nucleus_scale), 0u));
        }
    }
    workgroupBarrier();
    let mass = wide_add(amount_in_bin(thread), vec2u(atomicLoad(&small_amounts[thread]), 0u));
    if any(mass != vec2u()) {
        let at = job.board_at + BINS + 2u * thread;
        let carry = u32(atomicAdd(&board[at], mass.x) > ~mass.x);
        atomicAdd(&board[at + 1u], mass.y + carry);
    }
}

@compute @workgroup_size(THREADS)
fn choose_band(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    begin(group);
    if skips(group, CHOOSE_BAND) {
        return;
    }
    peak = note(PEAK);
    let stretch = scan(thread, wide_note(BINS + 2u * thread));
    let goal = share(stretch.total, job.nucleus_share);
    if holds(stretch, goal) {
        let top = select(bottom_of(max(thread, 1u) - 1u) - 1u, peak, thread == 0u);
        set_wide_note(BAND, vec2u(bottom_of(thread), top));
        set_wide_note(BAND_GOAL, wide_subtract(goal, stretch.before));
    }
}

@compute @workgroup_size(THREADS)
fn list_band(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    begin(group);
    if skips(group, LIST_BAND) {
        return;
    }
    let band = wide_note(BAND);
    let index = group.x * THREADS + thread;
    if index < job.blocks && tables[maximum_at(index)] >= band.x {
        list_block(index, vec2u(0u, band.x), band.y);
    }
}
