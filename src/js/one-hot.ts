// For hosts that insist on choosing the token themselves.

/** Leaves `token` as the only one that any sampler could draw. */
export function leaveOnly(logits: Float32Array, token: number): void {
  logits.fill(Number.NEGATIVE_INFINITY);
  logits[token] = 0;
}
