// Reads and writes logits in the three formats, without needing `shader-f16`.

// Each lane holds a 16-bit logit in its lower half.
fn widen(halves: vec4u) -> vec4u {
    if call.dtype == BF16 {
        return halves << vec4u(16u);
    }
    let magnitude = halves & vec4u(0x7FFFu);
    let moved = magnitude << vec4u(13u);
    var wide = select(moved + (112u << 23u), moved | vec4u(INFINITY), magnitude >= vec4u(0x7C00u));
    wide = select(wide, bitcast<vec4u>(vec4f(magnitude) * 0x1p-24f), magnitude < vec4u(0x400u));
    return wide | ((halves & vec4u(0x8000u)) << vec4u(16u));
}

// `value / 2^shift`, rounded to nearest even.
fn round_off(value: u32, shift: u32) -> u32 {
    return (value + (1u << (shift - 1u)) - 1u + ((value >> shift) & 1u)) >> shift;
}

// Rounds a finite logit or a mask to 16 bits. A finite one stays finite.
fn to_half(bits: u32) -> u32 {
    let magnitude = bits & ~SIGN;
    let exponent = magnitude >> 23u;
    let held_back = u32(is_finite(bits));
    var result = 0u;
    if call.dtype == BF16 {
        result = min(round_off(magnitude, 16u), 0x7F80u - held_back);
    } else if exponent > 112u {
        result = min(round_off(magnitude - (112u << 23u), 13u), 0x7C00u - held_back);
    } else if exponent > 100u {
        result = round_off((magnitude & 0x7FFFFFu) | 0x800000u, 126u - exponent);
    }
    return result | ((bits & SIGN) >> 16u);
}

// Elements count from the start of the binding.
fn first_element() -> u32 {
    return call.origin + job.first_logit;
}

fn word_of(element: u32) -> u32 {
    return element >> u32(call.dtype != F32);
}

fn logit_in(word: u32, element: u32) -> u32 {
    return select(widen(vec4u(word >> (element % 2u * 16u))).x, word, call.dtype == F32);
}

fn load_logit(element: u32) -> u32 {
    return logit_in(logit_words[word_of(element)], element);
}

// The first element that lies in no whole vector. A buffer's size need not be a multiple of 16.
fn ragged_element() -> u32 {
    return call.whole_vectors * select(8u, 4u, call.dtype == F32);
}

// The four logits from element `4 * quad` on, or anything if they lie in no whole vector.
fn load_quad(quad: u32) -> vec4u {
    let vector = logit_vectors[min(word_of(quad), max(call.whole_vectors, 1u) - 1u)];
    if call.dtype == F32 {
        return vector;
    }
    let pair = select(vector.xy, vector.zw, quad % 2u == 1u);
    return widen(pair.xxyy >> vec4u(0u, 16u, 0u, 16u));
}

// What `remove_invalid_values` makes of a logit.
fn made_valid(bits: u32) -> u32 {
    return select(select(MASKED, LARGEST, bits == INFINITY), bits, is_finite(bits));
}
