// What the threads of one workgroup work out together. Every thread must make each call.

var<workgroup> bins: array<Bin, THREADS>;
var<workgroup> running_sum: Wide;
// Each thread's key (xy) and amount (zw).
var<workgroup> entries: array<vec4u, THREADS>;
var<workgroup> answer: vec4u;

fn clear_bin(bin: u32) {
    atomicStore(&bins[bin].count, 0u);
    atomicStore(&bins[bin].mass.low, 0u);
    atomicStore(&bins[bin].mass.high, 0u);
}

fn add_to_bin(bin: u32, amount: u32) {
    if amount != 0u && atomicAdd(&bins[bin].mass.low, amount) > ~amount {
        atomicAdd(&bins[bin].mass.high, 1u);
    }
}

fn mass_of_bin(bin: u32) -> vec2u {
    return vec2u(atomicLoad(&bins[bin].mass.low), atomicLoad(&bins[bin].mass.high));
}

// Thread 0's value, in a form that barriers may depend on.
fn broadcast(thread: u32, value: vec4u) -> vec4u {
    if thread == 0u {
        answer = value;
    }
    return workgroupUniformLoad(&answer);
}

fn sum(thread: u32, term: vec2u) -> vec2u {
    if thread == 0u {
        atomicStore(&running_sum.low, 0u);
        atomicStore(&running_sum.high, 0u);
    }
    workgroupBarrier();
    if any(term != vec2u()) {
        let carry = u32(atomicAdd(&running_sum.low, term.x) > ~term.x);
        atomicAdd(&running_sum.high, term.y + carry);
    }
    workgroupBarrier();
    return broadcast(thread, vec4u(atomicLoad(&running_sum.low), atomicLoad(&running_sum.high), 0u, 0u)).xy;
}

// Adds up the amounts of the first `count` threads from the highest key down. Returns the key at
// which they reach `goal`, and how much of the goal was then left; or zeros if they never do.
fn crossing(thread: u32, count: u32, key: vec2u, amount: vec2u, goal: vec2u) -> vec4u {
    entries[thread] = vec4u(key, amount);
    if thread == 0u {
        answer = vec4u();
    }
    workgroupBarrier();
    if any(amount != vec2u()) {
        var before = vec2u();
        for (var other = 0u; other < count; other++) {
            let entry = entries[other];
            before = wide_add(before, select(vec2u(), entry.zw, wide_less(key, entry.xy)));
        }
        if wide_less(before, goal) && !wide_less(wide_add(before, amount), goal) {
            answer = vec4u(key, wide_subtract(goal, before));
        }
    }
    return workgroupUniformLoad(&answer);
}
