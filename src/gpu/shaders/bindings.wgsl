// The bindings and helpers that every pass shares. The structs, their loaders and the constants
// come from `layout.rs`.
//
// A job is one draw, report or set of penalties for one row. A quad is four logits, a block is the
// `BLOCK` logits that one thread covers, and a chunk is the blocks of one workgroup. Passes that
// cover a row run a workgroup for each chunk (x) of each job (y). The others run one for each job.

// The caller's logits, and the same again for whatever does not fill a vector.
@group(0) @binding(LOGIT_VECTORS) var<storage, read> logit_vectors: array<vec4u>;
@group(0) @binding(LOGIT_WORDS) var<storage, read> logit_words: array<u32>;
// The `Call`, then its jobs, then their operations.
@group(0) @binding(PLAN) var<storage, read> plan: array<u32>;
// Masks and edits. While running ahead, the device keeps the edits up to date.
@group(0) @binding(LEDGER) var<storage, read_write> ledger: array<u32>;
// What one dispatch leaves for a later one: see `row.wgsl`.
@group(0) @binding(TABLES) var<storage, read_write> tables: array<u32>;
// What threads tell each other. On Vulkan a plain load may be stale even after a barrier
// (gfx-rs/wgpu#9221), so within a dispatch they use nothing but atomics.
@group(0) @binding(BOARD) var<storage, read_write> board: array<atomic<u32>>;
@group(0) @binding(RESULTS) var<storage, read_write> results: array<u32>;
// Atomic, because two threads may each rewrite one half of a word.
@group(0) @binding(LOGITS_IN_PLACE) var<storage, read_write> logits_in_place: array<atomic<u32>>;

var<private> call: Call;
var<private> job: Job;

// Loads the job as a uniform value, on which barriers may depend. The private copy is not uniform.
fn job_of(group: vec3u) -> Job {
    return load_job(CALL_WORDS + group.y * JOB_WORDS);
}

fn begin(group: vec3u) {
    call = load_call(0u);
    job = job_of(group);
}

// A group's jobs are dispatched together, though not all of them need every pass.
fn skips(group: vec3u, which: u32) -> bool {
    return (job_of(group).passes & which) == 0u;
}

// Reads one of the job's named fields on the board, which `NOTES` in `layout.rs` lists.
fn note(field: u32) -> u32 {
    return atomicLoad(&board[job.board_at + field]);
}

fn wide_note(field: u32) -> vec2u {
    return vec2u(note(field), note(field + 1u));
}

fn set_wide_note(field: u32, value: vec2u) {
    atomicStore(&board[job.board_at + field], value.x);
    atomicStore(&board[job.board_at + field + 1u], value.y);
}
