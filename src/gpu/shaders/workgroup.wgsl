// What the threads of one workgroup work out together.
//
// On Metal, a plain value that one thread writes for the others can be miscompiled
// (gfx-rs/wgpu#4500), so whatever is announced in that way is an atomic.

struct Wide {
    low: atomic<u32>,
    high: atomic<u32>,
}

var<workgroup> bins: array<Wide, THREADS>;

fn set_bin(bin: u32, amount: vec2u) {
    atomicStore(&bins[bin].low, amount.x);
    atomicStore(&bins[bin].high, amount.y);
}

fn add_to_bin(bin: u32, amount: vec2u) {
    let high = amount.y + u32(atomicAdd(&bins[bin].low, amount.x) > ~amount.x);
    if high != 0u {
        atomicAdd(&bins[bin].high, high);
    }
}

fn amount_in_bin(bin: u32) -> vec2u {
    return vec2u(atomicLoad(&bins[bin].low), atomicLoad(&bins[bin].high));
}

// Where one thread's amount lies among those of all threads, laid end to end.
struct Stretch {
    before: vec2u,
    through: vec2u,
    total: vec2u,
}

// Two halves, which take turns at being read and written.
var<workgroup> partial_sums: array<vec2u, 2u * THREADS>;

// A prefix sum in log steps. Every thread must call it, with a barrier before the next call.
fn scan(thread: u32, amount: vec2u) -> Stretch {
    var sum = amount;
    var half = 0u;
    for (var distance = 1u; distance < THREADS; distance *= 2u) {
        partial_sums[half + thread] = sum;
        workgroupBarrier();
        if thread >= distance {
            sum = wide_add(sum, partial_sums[half + thread - distance]);
        }
        half ^= THREADS;
    }
    partial_sums[half + thread] = sum;
    workgroupBarrier();
    return Stretch(wide_subtract(sum, amount), sum, partial_sums[half + THREADS - 1u]);
}

fn holds(stretch: Stretch, goal: vec2u) -> bool {
    return wide_less(stretch.before, goal) && !wide_less(stretch.through, goal);
}

struct Crossing {
    thread: u32,
    // How much of the goal the threads before it leave.
    left: vec2u,
}

var<workgroup> crossed: array<atomic<u32>, 3>;

// Tells every thread at which of them the amounts reach `goal`, which must be from 1 to the total.
fn crossing(thread: u32, stretch: Stretch, goal: vec2u) -> Crossing {
    if holds(stretch, goal) {
        let left = wide_subtract(goal, stretch.before);
        atomicStore(&crossed[0], thread);
        atomicStore(&crossed[1], left.x);
        atomicStore(&crossed[2], left.y);
    }
    workgroupBarrier();
    return Crossing(atomicLoad(&crossed[0]) % THREADS, vec2u(atomicLoad(&crossed[1]), atomicLoad(&crossed[2])));
}
