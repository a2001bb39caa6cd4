//! Random bits as a pure function of the seed and the place, so that any step can be replayed.

/// What the bits are for. Each use has bits of its own at every position.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Draw = 0,
    Xtc = 1,
    /// Whether a draft token is accepted.
    Verdict = 2,
    /// The token that replaces a rejected draft.
    Replacement = 3,
    /// The id of a tool call.
    CallId = 4,
}

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let first = u64::from(counter[0]) * 0xD251_1F53;
        let second = u64::from(counter[2]) * 0xCD9E_8D57;
        counter = [
            (second >> 32) as u32 ^ counter[1] ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ counter[3] ^ key[1],
            first as u32,
        ];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    counter
}

/// The RNG of one step. It has no state: its bits follow from the seed and the step's place.
#[derive(Clone, Copy)]
pub(crate) struct StepRng {
    pub seed: u64,
    pub choice: u32,
    pub position: u32,
}

impl StepRng {
    pub fn bits(self, stream: Stream) -> u64 {
        let Self { seed, choice, position } = self;
        let [low, high, ..] =
            philox([position, choice, stream as u32, 0], [seed as u32, (seed >> 32) as u32]);
        u64::from(high) << 32 | u64::from(low)
    }
}

/// Maps 64 random bits to a uniform integer below `total`.
pub(crate) fn scale_bits(bits: u64, total: u64) -> u64 {
    ((u128::from(bits) * u128::from(total)) >> 64) as u64
}

#[cfg(test)]
mod tests {
    use super::philox;

    #[test]
    fn gives_the_published_answers() {
        assert_eq!(philox([0; 4], [0; 2]), [0x6627_E8D5, 0xE169_C58D, 0xBC57_AC4C, 0x9B00_DBD8]);
        let digits_of_pi = [0x243F_6A88, 0x85A3_08D3, 0x1319_8A2E, 0x0370_7344];
        assert_eq!(
            philox(digits_of_pi, [0xA409_3822, 0x299F_31D0]),
            [0xD16C_FE09, 0x94FD_CCEB, 0x5001_E420, 0x2412_6EA1]
        );
    }
}
