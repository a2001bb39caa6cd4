// Defines `generate`, which is a session that lives for one call.

import type { ParamsInput } from "../request.js";
import type { Host } from "./host.js";
import type { Prompt } from "./prompt.js";
import type { SessionStep } from "./replies.js";
import { Session } from "./session.js";
import type { SessionOptions } from "./session-options.js";

export type GenerateOptions<T = undefined> = SessionOptions<T>;
export type GeneratedStep<T = undefined> = SessionStep<T>;

/** Yields the steps of `Session.generate`, and keeps nothing: however the loop ends, every tensor is disposed. */
export async function* generate<T = undefined>(
  host: Host,
  prompt: Prompt,
  params?: ParamsInput | null,
  given?: GenerateOptions<T>,
): AsyncGenerator<GeneratedStep<T>, void, undefined> {
  const session = new Session(host);
  try {
    yield* session.generate(prompt, params, given);
  } finally {
    await session.dispose();
  }
}
