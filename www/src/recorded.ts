// What a request does to a row that a real model gave.

import { type CanonicalParams, type Diagnostic, type Gpu, Sampler, Vocabulary } from "logitwise";
import rowsUrl from "../../fixtures/rows.f32?url";
import index from "../../fixtures/rows.json";
import tokensUrl from "../../fixtures/tokens.json?url";
import { clearChart, drawChart, watchOverflow } from "./chart.js";
import { byId, element, messageOf, note, tokenText } from "./dom.js";
import { grammarsFor } from "./grammars.js";
import type { Screen } from "./link.js";
import { type Fit, fit } from "./scene.js";

const { vocabSize } = index;
const MOST_CHOICES = 4096;
export const RECORDED_DEFAULTS = { eos_token_id: 2 };
export const SCENES = index.rows.map((_, at) => String(at));

async function download(url: string): Promise<Response> {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`the recorded rows could not be loaded (${response.status})`);
  return response;
}

async function loadVocabulary(): Promise<Vocabulary> {
  const file: { tokens: Array<string | number[]>; special: number[] } = await (await download(tokensUrl)).json();
  const pieces = file.tokens.map((token) => (typeof token === "string" ? token : Uint8Array.from(token)));
  return Vocabulary.fromTokens(pieces, { special: file.special });
}

export async function mountRecorded() {
  const [rows, vocabulary] = await Promise.all([download(rowsUrl), loadVocabulary()]);
  const logits = new Float32Array(await rows.arrayBuffer());
  const plain = new Sampler(RECORDED_DEFAULTS, { vocabSize });
  const textOf = (token: number) => tokenText(vocabulary.tokenBytes(token));
  byId("scene").append(...index.rows.map(({ title }, at) => element("option", { value: String(at) }, title)));
  watchOverflow(byId("scroller"));
  let [latest, chartedScene] = [0, -1];

  /**
   * With no `params`, the scene's last chart stays, greyed out. Returns the request's faults that only a step
   * could find, or undefined if a later call has taken over.
   */
  async function show(params: CanonicalParams | null, screen: Screen, gpu: Gpu | undefined) {
    const [call, at] = [++latest, Number(screen.scene)];
    const { prompt, output } = index.rows[at] as (typeof index.rows)[number];
    const row = logits.subarray(at * vocabSize, (at + 1) * vocabSize);
    byId("context").textContent = [...prompt, ...output].map(textOf).join("");
    if (at !== chartedScene) clearChart();
    chartedScene = at;
    let fitted: Fit | undefined;
    try {
      if (!params) throw new Error("Mend the request to see what it does.");
      const grammars = await grammarsFor(params, vocabulary);
      if (call !== latest) return undefined;
      const choiceIndex = Number(screen.draw) % MOST_CHOICES;
      const options = { vocabSize, vocabulary, grammars, choiceIndex, requestId: screen.luck };
      fitted = fit(params, plain.params, { prompt, output, row }, options);
      const explanation = fitted.sampler.explain(row);
      const { token } = await (gpu ? gpu.sample(fitted.sampler, row) : fitted.sampler.sample(row));
      if (call !== latest) return undefined;
      drawChart(plain.probabilities(row), explanation, token, vocabulary);
      byId("drawn").textContent = textOf(token).replaceAll("\n", "↵").replaceAll("\t", "→");
      byId("passage").scrollTop = byId("passage").scrollHeight;
      byId("recorded").classList.remove("stale");
      byId("left-out").textContent = fitted.notes.join(" ");
      note(byId("recorded-note"), `Drawn on ${gpu ? "WebGPU" : "the CPU"} from logits that ${index.model} gave.`);
      return fitted.errors;
    } catch (error) {
      if (call !== latest) return undefined;
      for (const id of ["drawn", "left-out"]) byId(id).textContent = "";
      byId("recorded").classList.add("stale");
      note(byId("recorded-note"), messageOf(error), true);
      return [] as Diagnostic[];
    } finally {
      fitted?.sampler.free();
    }
  }

  return { vocabulary, show };
}
