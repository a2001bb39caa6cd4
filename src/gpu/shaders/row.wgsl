// The passes over the whole row, which narrow it to a list of candidates without sorting it.

fn chunk_end(chunk: u32) -> u32 {
    return min((chunk + 1u) * CHUNK, job.token_count);
}

// Checks, masks and penalises the logits, and finds their peak.
@compute @workgroup_size(THREADS)
fn prepare(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    job = jobs[group.y];
    let start = group.x * CHUNK;
    let end = chunk_end(group.x);
    for (var token = start + thread; token < end; token += THREADS) {
        let logit = load_logit(token);
        if !is_finite(logit) && logit != MASKED {
            atomicMax(&states[group.y].invalid, ~(2u * token + u32(logit != INFINITY)));
        }
        let is_allowed = job.mask_at == 0u || ((words[job.mask_at + token / 32u] >> (token % 32u)) & 1u) == 1u;
        keys[job.keys_at + token] = key_of(select(MASKED, flush(made_valid(logit)), is_allowed));
    }
    if thread == 0u {
        clear_bin(0u);
    }
    storageBarrier();
    let last_edit = edits_below(end);
    for (var index = edits_below(start) + thread; index < last_edit; index += THREADS) {
        let edit = load_edit(job.edits_at + index * EDIT_WORDS);
        let logit = penalise(edit, bits_of(keys[job.keys_at + edit.index]));
        keys[job.keys_at + edit.index] = key_of(select(logit, MASKED, edit.is_banned != 0u));
    }
    storageBarrier();
    workgroupBarrier();
    var peak = 0u;
    for (var token = start + thread; token < end; token += THREADS) {
        peak = max(peak, keys[job.keys_at + token]);
    }
    atomicMax(&bins[0].count, peak);
    workgroupBarrier();
    if thread == 0u {
        atomicMax(&states[group.y].peak, atomicLoad(&bins[0].count));
    }
}

// Bins of equal width from the peak down, so that the first few are a prefix of the ranking.
fn bin_of_gap(gap: u32) -> u32 {
    let depth = multiply(settle(gap) & ~SIGN, job.bins_per_logit) & ~SIGN;
    return u32(float(min(depth, bitcast<u32>(f32(THREADS - 1u)))));
}

// With no filter the draw comes first, and it goes by id.
fn bin_of(token: u32, key: u32, peak: u32) -> u32 {
    if words[job.lead_at] == DRAW {
        return token / ((job.token_count + THREADS - 1u) / THREADS);
    }
    return bin_of_gap(subtract(bits_of(key), bits_of(peak)));
}

@compute @workgroup_size(THREADS)
fn count_bins(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    job = jobs[group.y];
    let peak = atomicLoad(&states[group.y].peak);
    let scale = load_operation(job.lead_at).scale;
    clear_bin(thread);
    workgroupBarrier();
    for (var token = group.x * CHUNK + thread; token < chunk_end(group.x); token += THREADS) {
        let key = keys[job.keys_at + token];
        if key != MASKED_KEY {
            let bin = bin_of(token, key, peak);
            atomicAdd(&bins[bin].count, 1u);
            add_to_bin(bin, weight(key, peak, scale));
        }
    }
    workgroupBarrier();
    let count = atomicLoad(&bins[thread].count);
    if count != 0u {
        let mass = mass_of_bin(thread);
        let bin = &states[group.y].bins[thread];
        atomicAdd(&(*bin).count, count);
        let carry = u32(atomicAdd(&(*bin).mass.low, mass.x) > ~mass.x);
        atomicAdd(&(*bin).mass.high, mass.y + carry);
    }
}

// Decides which bins the first operation needs.
@compute @workgroup_size(THREADS)
fn choose_bins(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    job = jobs[group.y];
    let lead = load_operation(job.lead_at);
    let bin = &states[group.y].bins[thread];
    let mass = vec2u(atomicLoad(&(*bin).mass.low), atomicLoad(&(*bin).mass.high));
    let total = sum(thread, mass);
    var goal = select(share(total, lead.argument), draw_goal(total), lead.kind == DRAW);

    // Bin 0 has the highest key, and the last bin has the key that means "never reached".
    let key = vec2u(THREADS - 1u - thread, 0u);
    let by_mass = crossing(thread, THREADS, key, mass, goal);
    let by_count = crossing(thread, THREADS, key, vec2u(atomicLoad(&(*bin).count), 0u), vec2u(job.least_count, 0u));
    if thread == 0u {
        var last_bin = THREADS - 1u - by_count.x;
        if lead.kind == DRAW {
            last_bin = THREADS - 1u - by_mass.x;
            goal = by_mass.zw;
        } else if lead.kind == KEEP_MASS {
            last_bin = max(last_bin, THREADS - 1u - by_mass.x);
        } else if lead.kind == KEEP_WITHIN {
            last_bin = max(last_bin, bin_of_gap(lead.argument));
        }
        states[group.y].last_bin = last_bin;
        states[group.y].total = total;
        states[group.y].goal = goal;
    }
}

@compute @workgroup_size(THREADS)
fn gather(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    job = jobs[group.y];
    let peak = atomicLoad(&states[group.y].peak);
    let last_bin = states[group.y].last_bin;
    let first_bin = select(0u, last_bin, words[job.lead_at] == DRAW);
    for (var token = group.x * CHUNK + thread; token < chunk_end(group.x); token += THREADS) {
        let key = keys[job.keys_at + token];
        let bin = bin_of(token, key, peak);
        if key != MASKED_KEY && bin >= first_bin && bin <= last_bin {
            candidates[job.keys_at + atomicAdd(&states[group.y].listed, 1u)] = token;
        }
    }
}
