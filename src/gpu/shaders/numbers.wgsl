// Arithmetic that gives the CPU's bits.
//
// A shader compiler may fuse and reorder floats, flush denormals, and assume that infinities and
// NaN never occur. So floats travel as bits, and special values are told by their bits.

const SIGN = 0x80000000u;
const INFINITY = 0x7F800000u;
const LARGEST = 0x7F7FFFFFu;
const MASKED = 0xFF800000u;
const MASKED_KEY = ~MASKED;

// `call.zero` is 0, but the compiler cannot know, so it must really round `value` here.
fn rounded(value: f32) -> u32 {
    return bitcast<u32>(value) ^ call.zero;
}

fn float(bits: u32) -> f32 {
    return bitcast<f32>(bits);
}

fn add(a: u32, b: u32) -> u32 {
    return rounded(float(a) + float(b));
}

fn subtract(a: u32, b: u32) -> u32 {
    return rounded(float(a) - float(b));
}

fn multiply(a: u32, b: u32) -> u32 {
    return rounded(float(a) * float(b));
}

fn is_finite(bits: u32) -> bool {
    return (bits & INFINITY) != INFINITY;
}

fn flush(bits: u32) -> u32 {
    return select(bits, 0u, (bits & INFINITY) == 0u);
}

fn to_portable(bits: u32) -> u32 {
    return select((bits & SIGN) | LARGEST, flush(bits), is_finite(bits));
}

// Maps a float's bits to a key, an integer that sorts as the float does.
fn key_of(bits: u32) -> u32 {
    return bits ^ (bitcast<u32>(bitcast<i32>(bits) >> 31u) | SIGN);
}

fn bits_of(key: u32) -> u32 {
    return select(~key, key & ~SIGN, key >= SIGN);
}

// 64-bit integers are (low, high).

fn wide_add(a: vec2u, b: vec2u) -> vec2u {
    let low = a.x + b.x;
    return vec2u(low, a.y + b.y + u32(low < a.x));
}

fn wide_subtract(a: vec2u, b: vec2u) -> vec2u {
    return vec2u(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn wide_less(a: vec2u, b: vec2u) -> bool {
    return a.y < b.y || (a.y == b.y && a.x < b.x);
}

fn wide_left(a: u32, shift: u32) -> vec2u {
    // A shift takes its count modulo 32.
    let moved = a << (shift % 32u);
    return select(vec2u(moved, (a >> 1u) >> (31u - shift % 32u)), vec2u(0u, moved), shift >= 32u);
}

fn wide_right(a: vec2u, shift: u32) -> vec2u {
    let moved = a >> vec2u(shift % 32u);
    let carried = (a.y << 1u) << (31u - shift % 32u);
    return select(vec2u(moved.x | carried, moved.y), vec2u(moved.y, 0u), shift >= 32u);
}

fn wide_product(a: u32, b: u32) -> vec2u {
    let first = (a >> 16u) * (b & 0xFFFFu);
    let second = (a & 0xFFFFu) * (b >> 16u);
    let ends = vec2u((a & 0xFFFFu) * (b & 0xFFFFu), (a >> 16u) * (b >> 16u));
    let partial = wide_add(ends, vec2u(first << 16u, first >> 16u));
    return wide_add(partial, vec2u(second << 16u, second >> 16u));
}

// `total * fraction / 2^32`, rounded up, and at least 1.
fn share(total: vec2u, fraction: u32) -> vec2u {
    let low = wide_product(total.x, fraction);
    let whole = wide_add(wide_product(total.y, fraction), vec2u(low.y, 0u));
    return wide_add(whole, vec2u(u32(low.x != 0u || all(whole == vec2u())), 0u));
}

// The cumulative weight that the drawn token is the first to reach: `total * bits / 2^64 + 1`.
fn draw_goal(total: vec2u) -> vec2u {
    let lowest = wide_product(total.x, job.draw_low);
    let first = wide_product(total.x, job.draw_high);
    let second = wide_product(total.y, job.draw_low);
    let carry = wide_add(wide_add(vec2u(lowest.y, 0u), vec2u(first.x, 0u)), vec2u(second.x, 0u)).y;
    let middle = wide_add(vec2u(first.y, 0u), vec2u(second.y, 0u));
    return wide_add(wide_add(wide_product(total.y, job.draw_high), middle), vec2u(carry + 1u, 0u));
}
