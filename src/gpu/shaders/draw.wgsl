// The draw among survivors that may be too many to list: it inverts the cumulative mass of the
// chunks, then of one chunk's blocks, then of one block's tokens.

// Whether there is such a block, and any of its tokens can survive and weigh anything.
fn has_weight(block: u32, scale: u32) -> bool {
    let maximum = tables[maximum_at(min(block, job.blocks - 1u))];
    return block < job.blocks && maximum >= cut.y && depth(maximum, scale) <= WEIGHTLESS_DEPTH;
}

fn stored_mass(at: u32) -> vec2u {
    return vec2u(tables[at], tables[at + 1u]);
}

fn store_mass(at: u32, mass: vec2u) {
    tables[at] = mass.x;
    tables[at + 1u] = mass.y;
}

fn surviving_weight(rank: vec2u) -> u32 {
    return select(weight(rank.y, job.draw_scale), 0u, wide_less(rank, cut));
}

@compute @workgroup_size(THREADS)
fn weigh(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    begin(group);
    if skips(group, WEIGH) {
        return;
    }
    peak = note(PEAK);
    cut = wide_note(CUT);
    if thread == 0u {
        set_bin(0u, vec2u());
    }
    workgroupBarrier();
    let index = group.x * THREADS + thread;
    var mass = vec2u();
    if has_weight(index, job.draw_scale) {
        let block = open(index);
        // Tokens that tie with the cutoff are left for the second loop.
        var ties = 0u;
        for (var quad = 0u; quad < QUADS; quad++) {
            let keys = plain_keys(block, quad, raw_quad(block, quad));
            mass = add_weights(mass, select(vec4u(), weights(keys, job.draw_scale), keys > vec4u(cut.y)));
            ties |= set_of(quad, keys == vec4u(cut.y));
        }
        for (var rest = (ties & block.plain) | block.touched; rest != 0u; rest &= rest - 1u) {
            mass = wide_add(mass, vec2u(surviving_weight(first_of(block, rest)), 0u));
        }
        add_to_bin(0u, mass);
    }
    if index < job.blocks {
        store_mass(block_mass_at(index), mass);
    }
    workgroupBarrier();
    if thread == 0u && index < job.blocks {
        store_mass(chunk_mass_at(group.x), amount_in_bin(0u));
    }
}

// The place `thread` of a block, as a rank.
fn rank_in(index: u32, thread: u32) -> vec2u {
    let block = open(index);
    let own = (block.plain | block.touched) & (1u << (thread % BLOCK));
    if own == 0u || thread >= BLOCK {
        return vec2u();
    }
    return first_of(block, own);
}

@compute @workgroup_size(THREADS)
fn draw_token(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    begin(group);
    if skips(group, DRAW_TOKEN) {
        return;
    }
    peak = note(PEAK);
    cut = wide_note(CUT);

    // Past half a million tokens, a thread takes several chunks.
    let chunks = (job.blocks + THREADS - 1u) / THREADS;
    let each = (chunks + THREADS - 1u) / THREADS;
    var own = vec2u();
    for (var chunk = thread * each; chunk < min((thread + 1u) * each, chunks); chunk++) {
        own = wide_add(own, stored_mass(chunk_mass_at(chunk)));
    }
    let of_row = scan(thread, own);
    var found = crossing(thread, of_row, draw_goal(of_row.total));
    var chunk = min(found.thread * each, chunks - 1u);
    while chunk + 1u < chunks && wide_less(stored_mass(chunk_mass_at(chunk)), found.left) {
        found.left = wide_subtract(found.left, stored_mass(chunk_mass_at(chunk)));
        chunk++;
    }

    let first = chunk * THREADS;
    own = select(vec2u(), stored_mass(block_mass_at(min(first + thread, job.blocks - 1u))), first + thread < job.blocks);
    found = crossing(thread, scan(thread, own), found.left);
    let block = min(first + found.thread, job.blocks - 1u);

    own = vec2u(surviving_weight(rank_in(block, thread)), 0u);
    found = crossing(thread, scan(thread, own), found.left);
    conclude(thread, rank_in(block, found.thread), of_row.total);
}
