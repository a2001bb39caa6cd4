// Ties the request, the controls and the two views together.

import { type Diagnostic, type Dialect, Gpu, init, validateParams } from "logitwise";
import { mountControls } from "./controls.js";
import { byId, element, messageOf, note } from "./dom.js";
import { mountLive } from "./live.js";
import { mountRecorded, RECORDED_DEFAULTS } from "./recorded.js";
import { DIALECTS, parse, withField } from "./request.js";

const FIRST_REQUEST = JSON.stringify(
  { temperature: 0.9, top_k: 12, top_p: 0.85, repetition_penalty: 1.1, seed: 7 },
  null,
  2,
);

const [editor, dialectPicker] = [byId<HTMLTextAreaElement>("request"), byId<HTMLSelectElement>("dialect")];
const [scene, status] = [byId<HTMLSelectElement>("scene"), byId("status")];

function radio(group: string, value: string): HTMLInputElement {
  return byId(group).querySelector(`[value="${value}"]`) as HTMLInputElement;
}

function finding(className: string, { field, message }: Diagnostic): HTMLElement {
  const item = element("li", { className }, message);
  const at = field === null ? -1 : editor.value.indexOf(JSON.stringify(field));
  if (at >= 0) item.prepend(element("b", {}, `Line ${editor.value.slice(0, at).split("\n").length}: `));
  return item;
}

async function start(): Promise<void> {
  await init();
  const recorded = await mountRecorded();
  let gpu: Gpu | undefined;
  let draws = 0;
  const settings = () => ({
    request: editor.value.trim() || "{}",
    dialect: (dialectPicker.value || undefined) as Dialect | undefined,
    onGpu: gpu !== undefined,
  });
  const showControls = mountControls(byId("controls"), (field, value) => {
    editor.value = withField(parse(editor.value) ?? {}, field, value);
    update();
  });

  function update(): void {
    const { request, dialect } = settings();
    const report = validateParams(request, { dialect, defaults: RECORDED_DEFAULTS, vocabulary: recorded.vocabulary });
    editor.ariaInvalid = String(!report.ok);
    byId("findings").replaceChildren(
      ...report.errors.map((error) => finding("error", error)),
      ...report.warnings.map((warning) => finding("warning", warning)),
    );
    showControls(parse(request), report);
    void recorded.show(report.params, gpu, draws);
  }

  function readLink(): void {
    const shared = new URLSearchParams(location.hash.slice(1));
    editor.value = shared.get("request") ?? FIRST_REQUEST;
    dialectPicker.value = DIALECTS.find((name) => name === shared.get("dialect")) ?? "";
    scene.value = shared.get("scene") ?? "0";
    scene.selectedIndex = Math.max(scene.selectedIndex, 0);
    update();
  }

  async function share(): Promise<void> {
    history.replaceState(
      null,
      "",
      `#${new URLSearchParams({ request: editor.value, dialect: dialectPicker.value, scene: scene.value })}`,
    );
    const isCopied = await navigator.clipboard?.writeText(location.href).then(
      () => true,
      () => false,
    );
    note(
      status,
      isCopied ? "The link to these settings is copied." : "The address bar now holds a link to these settings.",
    );
  }

  async function chooseBackend(): Promise<void> {
    gpu?.release();
    gpu = undefined;
    note(status, "");
    try {
      const made = radio("backend", "webgpu").checked ? await Gpu.create() : undefined;
      if (radio("backend", "webgpu").checked && !gpu) gpu = made;
      else made?.release();
    } catch {
      radio("backend", "cpu").checked = true;
      note(status, "WebGPU is not available in this browser, so the CPU is used. The tokens are the same.");
    }
    update();
  }

  dialectPicker.append(
    element("option", { value: "" }, "automatic"),
    ...DIALECTS.map((name) => element("option", {}, name)),
  );
  for (const source of [editor, dialectPicker, scene]) source.addEventListener("input", update);
  byId("draw").addEventListener("click", () => {
    draws++;
    update();
  });
  byId("clear").addEventListener("click", () => {
    editor.value = "{}";
    update();
  });
  byId("view").addEventListener("change", () => {
    for (const view of ["recorded", "model"]) byId(view).hidden = !radio("view", view).checked;
  });
  byId("share").addEventListener("click", share);
  byId("backend").addEventListener("change", chooseBackend);
  addEventListener("hashchange", readLink);
  mountLive(settings);
  readLink();
  note(status, "");
  (document.querySelector("main") as HTMLElement).hidden = false;
}

start().catch((error: unknown) =>
  note(status, `The playground could not start. Reload the page to try again. ${messageOf(error)}`, true),
);
