// Forces a token on inference engines that always do their own sampling.

/** Leaves `token` as the only one that any sampler could draw. */
export function leaveOnly(logits: Float32Array, token: number): void {
  logits.fill(Number.NEGATIVE_INFINITY);
  logits[token] = 0;
}
