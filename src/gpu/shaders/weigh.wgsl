// The twin of `kernels/weigh.rs`, operation for operation.

fn weight(key: u32, peak: u32, scale: u32) -> u32 {
    let gap = subtract(bits_of(key), bits_of(peak));
    if !is_finite(gap) {
        return 0u;
    }
    let exponent = min(multiply(gap, scale), LOWEST_EXPONENT);
    let whole = round(float(exponent));
    let f = subtract(exponent, rounded(whole));
    var power = add(multiply(f, POLYNOMIAL_4), POLYNOMIAL_3);
    power = add(multiply(power, f), POLYNOMIAL_2);
    power = add(multiply(power, f), POLYNOMIAL_1);
    power = add(multiply(power, f), POLYNOMIAL_0);
    return u32(round(float(power + (bitcast<u32>(i32(whole)) << 23u))));
}

// Whether a logit differs from the peak by `gap` or less.
fn is_within(key: u32, peak: u32, gap: u32) -> bool {
    if gap == 0u {
        return key == peak;
    }
    return key_of(subtract(bits_of(key), bits_of(peak))) >= key_of(gap);
}
