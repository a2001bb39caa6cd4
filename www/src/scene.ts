// Fits a request to one recorded row. The request may be meant for another model, and for a whole reply.

import { type CanonicalParams, type Diagnostic, LogitwiseError, Sampler, type SamplerOptions } from "logitwise";
import { usesGrammar } from "./grammars.js";

type Settings = Record<string, unknown>;

export interface Scene {
  prompt: number[];
  output: number[];
  row: Float32Array;
}

export interface Fit {
  /** Ready to draw from the scene's row. The caller frees it. */
  sampler: Sampler;
  notes: string[];
  /** What is wrong with the request itself, such as a grammar that does not compile. */
  errors: Diagnostic[];
}

const REQUESTS_OWN_FAULTS = ["invalid_grammar", "limit_exceeded"];

function samplerAfter(settings: Settings, { prompt, output, row }: Scene, options: SamplerOptions): Sampler {
  const sampler = new Sampler(settings, { ...options, prompt });
  try {
    if (sampler.prompt.length < prompt.length) throw new Error("a healed prompt would have another row");
    sampler.reset(output);
    // A trial step shows whether the sequence has ended, or has no token left.
    sampler.sample(row);
    sampler.rollback(1);
    return sampler;
  } catch (error) {
    sampler.free();
    throw error;
  }
}

/** A grammar, or a filter that learns from earlier rows, can only start here: the passage is then all prompt. */
function start(settings: Settings, scene: Scene, options: SamplerOptions): Sampler {
  try {
    if (!usesGrammar(settings as unknown as CanonicalParams)) return samplerAfter(settings, scene, options);
  } catch (error) {
    if (!(error instanceof LogitwiseError && error.code === "missing_requirement")) throw error;
  }
  return samplerAfter(settings, { ...scene, prompt: [...scene.prompt, ...scene.output], output: [] }, options);
}

/** A list or a map without the entries that name an id past the vocabulary. */
function withoutForeignIds(value: unknown, vocabSize: number): unknown {
  const isOwn = (entry: unknown) => [entry].flat(2).every((id) => !(Number(id) >= vocabSize));
  if (Array.isArray(value)) return value.filter(isOwn);
  return Object.fromEntries(Object.entries(Object(value)).filter(([id]) => isOwn(id)));
}

/** `neutral` is the canonical form of an empty request. */
export function fit(params: CanonicalParams, neutral: CanonicalParams, scene: Scene, options: SamplerOptions): Fit {
  const kept: Settings = { ...neutral };
  /** Adds `more` to what is kept, or returns why the scene cannot take it. */
  const refusal = (more: Settings): unknown => {
    try {
      start({ ...kept, ...more }, scene, options).free();
      return void Object.assign(kept, more);
    } catch (error) {
      return error;
    }
  };

  let rest = refusal({ ...params }) ? Object.entries(params) : [];
  rest = rest.filter(([field, value]) => JSON.stringify(value) !== JSON.stringify(kept[field]));
  // Twice, since a setting may need a later one.
  for (const _ of [1, 2]) rest = rest.filter(([field, value]) => refusal({ [field]: value }));

  const [foreign, unshown, errors] = [[] as string[], [] as string[], [] as Diagnostic[]];
  for (const [field, value] of rest) {
    const error = refusal({ [field]: value });
    const { code, message } = Object(error) as Diagnostic;
    if (REQUESTS_OWN_FAULTS.includes(code)) {
      errors.push({ field, code, message });
    } else if (code === "out_of_range") {
      foreign.push(field);
      const own = withoutForeignIds(value, options.vocabSize);
      if (Object.keys(own as object).length > 0) refusal({ [field]: own });
    } else if (error) {
      unshown.push(field);
    }
  }

  const sampler = start(kept, scene, options);
  const notes = [
    foreign.length > 0 && `Another model's token ids were left out of ${foreign.join(", ")}.`,
    unshown.length > 0 && `Left out, since this recorded step cannot show it: ${unshown.join(", ")}.`,
    errors.length > 0 && `Left out until it is mended: ${errors.map(({ field }) => field).join(", ")}.`,
    sampler.output.length === 0 && "These settings start at this token, so the whole passage counts as the prompt.",
  ];
  return { sampler, notes: notes.filter((note) => note !== false), errors };
}
