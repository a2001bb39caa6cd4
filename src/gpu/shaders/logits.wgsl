// Reads and writes logits in the three formats, without needing `shader-f16`.

fn widen_f16(bits: u32) -> u32 {
    let magnitude = bits & 0x7FFFu;
    var wide = (magnitude << 13u) + (112u << 23u);
    if magnitude >= 0x7C00u {
        wide = (magnitude << 13u) | INFINITY;
    } else if magnitude < 0x400u {
        wide = bitcast<u32>(f32(magnitude) * 0x1p-24f);
    }
    return wide | ((bits & 0x8000u) << 16u);
}

// `value / 2^shift`, rounded to nearest even.
fn round_off(value: u32, shift: u32) -> u32 {
    return (value + (1u << (shift - 1u)) - 1u + ((value >> shift) & 1u)) >> shift;
}

// Rounds a finite logit or a mask to 16 bits. A finite one stays finite.
fn narrow(bits: u32) -> u32 {
    let magnitude = bits & ~SIGN;
    let exponent = magnitude >> 23u;
    let held_back = u32(is_finite(bits));
    var result = 0u;
    if job.dtype == BF16 {
        result = min(round_off(magnitude, 16u), 0x7F80u - held_back);
    } else if exponent > 112u {
        result = min(round_off(magnitude - (112u << 23u), 13u), 0x7C00u - held_back);
    } else if exponent > 100u {
        result = round_off((magnitude & 0x7FFFFFu) | 0x800000u, 126u - exponent);
    }
    return result | ((bits & SIGN) >> 16u);
}

fn load_half(at: u32) -> u32 {
    return (atomicLoad(&logits[at / 2u]) >> (at % 2u * 16u)) & 0xFFFFu;
}

fn load_logit(index: u32) -> u32 {
    let at = job.first_logit + index;
    if job.dtype == F32 {
        return atomicLoad(&logits[at]);
    }
    let bits = load_half(at);
    return select(widen_f16(bits), bits << 16u, job.dtype == BF16);
}

fn store_logit(index: u32, bits: u32) {
    let at = job.first_logit + index;
    if job.dtype == F32 {
        atomicStore(&logits[at], bits);
    } else {
        atomicXor(&logits[at / 2u], (load_half(at) ^ narrow(bits)) << (at % 2u * 16u));
    }
}

// What `remove_invalid_values` makes of a logit.
fn made_valid(bits: u32) -> u32 {
    return select(select(MASKED, LARGEST, bits == INFINITY), bits, is_finite(bits));
}
