// What every pass shares. `Job`, `Outcome` and the constants come from `layout.rs`.
//
// A job is one question about one row. Passes that cover a row run a workgroup for each chunk
// (x) of each job (y); the others run one workgroup for each job.

struct Wide {
    low: atomic<u32>,
    high: atomic<u32>,
}

struct Bin {
    count: atomic<u32>,
    mass: Wide,
}

// Zero before the first pass.
struct State {
    peak: atomic<u32>,
    invalid: atomic<u32>,
    listed: atomic<u32>,
    last_bin: u32,
    total: vec2u,
    // What the first operation is after, which only the whole row could tell.
    goal: vec2u,
    bins: array<Bin, THREADS>,
}

// Atomic, because two threads may each rewrite one half of a word.
@group(0) @binding(0) var<storage, read_write> logits: array<atomic<u32>>;
@group(0) @binding(1) var<storage, read> jobs: array<Job>;
// The same buffer as `jobs`, for the masks, edits and operations that follow them.
@group(0) @binding(2) var<storage, read> words: array<u32>;
// Each token's final logit, as bits that sort.
@group(0) @binding(3) var<storage, read_write> keys: array<u32>;
// The tokens that can survive, in no order.
@group(0) @binding(4) var<storage, read_write> candidates: array<u32>;
@group(0) @binding(5) var<storage, read_write> states: array<State>;
@group(0) @binding(6) var<storage, read_write> results: array<u32>;

var<private> job: Job;
