// What a request does to a row that a real model gave.

import { type CanonicalParams, type Explanation, type Gpu, Sampler, Vocabulary } from "logitwise";
import rowsUrl from "../../fixtures/rows.f32?url";
import index from "../../fixtures/rows.json";
import { bar, byId, element, messageOf, note, percent, tokenLabel } from "./dom.js";
import { grammarsFor, usesGrammar } from "./grammars.js";

export const { vocabSize } = index;
export const RECORDED_DEFAULTS = { eos_token_id: 2 };
const TEXTS: Record<string, string> = index.texts;
const SHOWN = 14;

function textOf(token: number): string {
  return TEXTS[token] ?? `‹${token}›`;
}

function best(probabilities: Float32Array, count: number): number[] {
  const likely = Array.from(probabilities.keys()).filter((token) => (probabilities[token] ?? 0) > 1e-7);
  return likely.sort((a, b) => (probabilities[b] ?? 0) - (probabilities[a] ?? 0)).slice(0, count);
}

function drawChart(before: Float32Array, explanation: Explanation): void {
  const after = explanation.probabilities;
  const tokens = [...new Set([...best(before, SHOWN), ...best(after, 5)])];
  const scale = Math.max(...tokens.flatMap((token) => [before[token] ?? 0, after[token] ?? 0]));
  const rows = tokens.map((token) => {
    const [was, is, remover] = [before[token] ?? 0, after[token] ?? 0, explanation.removedBy(token)];
    return element(
      "tr",
      { className: remover ? "removed" : "" },
      element("th", { scope: "row", title: `id ${token}` }, tokenLabel(textOf(token))),
      element("td", {}, bar("before", was, scale), bar("after", is, scale)),
      element("td", { className: "figure" }, percent(was)),
      element(
        "td",
        { className: "figure" },
        remover ? element("span", { className: "tag", title: `Removed by ${remover}` }, remover) : percent(is),
      ),
    );
  });
  byId<HTMLTableElement>("chart").tBodies[0]?.replaceChildren(...rows);
  const stages = [{ name: "vocabulary", survivors: vocabSize }, ...explanation.stages];
  byId("stages").replaceChildren(
    ...stages.map(({ name, survivors }) =>
      element("li", {}, `${name} `, element("b", {}, survivors.toLocaleString("en"))),
    ),
  );
}

export async function mountRecorded() {
  const response = await fetch(rowsUrl);
  if (!response.ok) throw new Error(`the recorded rows could not be loaded (${response.status})`);
  const logits = new Float32Array(await response.arrayBuffer());
  // Only the likelier tokens' texts are recorded, so a grammar chooses among those.
  const vocabulary = Vocabulary.fromTokens(Array.from({ length: vocabSize }, (_, token) => TEXTS[token] ?? ""));
  const scene = byId<HTMLSelectElement>("scene");
  scene.append(...index.rows.map(({ title }, at) => element("option", { value: String(at) }, title)));
  let latest = 0;

  /** With no `params`, the last chart stays, greyed out. */
  async function show(params: CanonicalParams | null, gpu: Gpu | undefined, draws: number): Promise<void> {
    const [call, at] = [++latest, scene.selectedIndex];
    const { prompt, output } = index.rows[at] as (typeof index.rows)[number];
    const row = logits.subarray(at * vocabSize, (at + 1) * vocabSize);
    byId("context").textContent = [...prompt, ...output].map(textOf).join("");
    const samplers: Sampler[] = [];
    try {
      if (!params) throw new Error("Mend the request to see what it does.");
      if (params.num_beams > 1)
        throw new Error("A beam search needs more than one recorded row: try it on the live model.");
      const grammars = await grammarsFor(params, vocabulary);
      // A grammar starts at the next token, so for it the whole passage is the prompt.
      const [given, generated] = usesGrammar(params) ? [[...prompt, ...output], []] : [prompt, output];
      const sampler = new Sampler(params, {
        vocabSize,
        vocabulary,
        grammars,
        prompt: given,
        choiceIndex: draws % 4096,
      });
      const plain = new Sampler({}, { vocabSize });
      samplers.push(sampler, plain);
      sampler.reset(generated);
      const explanation = sampler.explain(row);
      const { token } = await (gpu ? gpu.sample(sampler, row) : sampler.sample(row));
      if (call !== latest) return;
      drawChart(plain.probabilities(row), explanation);
      byId("drawn").textContent = textOf(token);
      byId("recorded").classList.remove("stale");
      note(byId("recorded-note"), `Drawn on ${gpu ? "WebGPU" : "the CPU"} from logits that ${index.model} gave.`);
    } catch (error) {
      if (call !== latest) return;
      byId("drawn").textContent = "";
      byId("recorded").classList.add("stale");
      note(byId("recorded-note"), messageOf(error), true);
    } finally {
      for (const sampler of samplers) sampler.free();
    }
  }

  return { vocabulary, show };
}
