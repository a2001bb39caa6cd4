// Turns logits into integer weights exactly as `kernels/weigh.rs` does, operation for operation.

// The key of the row's best logit.
var<private> peak: u32;

fn weight(key: u32, scale: u32) -> u32 {
    let gap = subtract(bits_of(key), bits_of(peak));
    let exponent = min(multiply(gap, scale), LOWEST_EXPONENT);
    let whole = round(float(exponent));
    let f = subtract(exponent, rounded(whole));
    var power = add(multiply(f, POLYNOMIAL_4), POLYNOMIAL_3);
    power = add(multiply(power, f), POLYNOMIAL_2);
    power = add(multiply(power, f), POLYNOMIAL_1);
    power = add(multiply(power, f), POLYNOMIAL_0);
    let amount = u32(round(float(power + (bitcast<u32>(i32(whole)) << 23u))));
    return select(0u, amount, is_finite(gap) & (key > MASKED_KEY));
}

fn weights(keys: vec4u, scale: u32) -> vec4u {
    return vec4u(weight(keys.x, scale), weight(keys.y, scale), weight(keys.z, scale), weight(keys.w, scale));
}

// No weight is above 2^30, so three add up in a word.
fn add_weights(sum: vec2u, terms: vec4u) -> vec2u {
    return wide_add(wide_add(sum, vec2u(terms.x + terms.y, 0u)), vec2u(terms.z + terms.w, 0u));
}

// How far a logit lies below the peak, times `scale`. It has no sign, so its bits sort.
fn depth(key: u32, scale: u32) -> u32 {
    return multiply(subtract(bits_of(peak), bits_of(key)), scale) & ~SIGN;
}

// The lowest key whose depth is at most `limit`.
fn lowest_key(limit: u32, scale: u32) -> u32 {
    var low = MASKED_KEY + 1u;
    var high = peak;
    // A device may flush a tiny depth to 0, so a limit of 0 is not left to it.
    while low < high && limit != 0u {
        let middle = low + (high - low) / 2u;
        if depth(middle, scale) <= limit {
            high = middle;
        } else {
            low = middle + 1u;
        }
    }
    return high;
}
