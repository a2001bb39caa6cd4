// Ties the settings, the two views and the link together. After any change, all of them follow from the screen.

import { Gpu, init } from "logitwise";
import { byId, element, jsonText, messageOf, note } from "./dom.js";
import { EXAMPLES, type Example, fieldsOf } from "./examples.js";
import { DIALECTS } from "./fields.js";
import { DEFAULTS, oneOf, readLink, type Screen, writeLink } from "./link.js";
import { Chat } from "./live.js";
import { mountRecorded, RECORDED_DEFAULTS, SCENES } from "./recorded.js";
import { Settings } from "./settings.js";
import { scrollToEnd } from "./transcript.js";

/** The parts of a link that are simply the value of an element, with that element's id. */
const BOXES = { request: "request", dialect: "dialect", scene: "scene", model: "model-name", prompt: "prompt" };
const status = byId("status");

function box(id: string): HTMLInputElement {
  return byId(id);
}

function chosen(group: string): string {
  return (byId(group).querySelector(":checked") as HTMLInputElement).value;
}

function choose(group: string, value: string): void {
  (byId(group).querySelector(`[value="${value}"]`) as HTMLInputElement).checked = true;
}

async function start(): Promise<void> {
  await init();
  const recorded = await mountRecorded();
  const settings = new Settings();
  let gpu: Gpu | undefined;
  let [draws, luck, isAboutLink] = [0, "", false];
  const chat = new Chat({
    settings() {
      const { request, dialect } = settings;
      return { request, dialect, onGpu: gpu !== undefined, drafts: box("draft").checked };
    },
    onChange: change,
  });

  function screen(): Screen {
    const boxes = Object.fromEntries(Object.entries(BOXES).map(([key, id]) => [key, box(id).value]));
    return {
      ...(boxes as typeof BOXES),
      draw: String(draws),
      luck,
      view: chosen("view"),
      backend: chosen("backend"),
      draft: box("draft").checked ? "on" : "off",
      folder: chat.source.folder,
      chat: jsonText(chat.turns),
    };
  }

  async function update(): Promise<void> {
    const isLive = chosen("view") === "model";
    const wasHidden = byId("model").hidden;
    [byId("recorded").hidden, byId("model").hidden] = [isLive, !isLive];
    if (isLive) {
      if (wasHidden) scrollToEnd();
      settings.readForModel(chat.defaults);
      return settings.show(chat.faults);
    }
    const faults = await recorded.show(settings.readForScene(RECORDED_DEFAULTS, recorded.vocabulary), screen(), gpu);
    if (faults?.length) settings.show(faults);
  }

  /** A note about the link is out of date once the link has changed. */
  function updateLink(): void {
    const before = location.hash;
    writeLink(screen());
    if (isAboutLink && location.hash !== before) note(status, "");
    isAboutLink &&= location.hash === before;
  }

  function change(): void {
    updateLink();
    void update();
  }

  async function chooseBackend(): Promise<void> {
    gpu?.release();
    gpu = undefined;
    try {
      const made = chosen("backend") === "webgpu" ? await Gpu.create() : undefined;
      if (chosen("backend") === "webgpu" && !gpu) gpu = made;
      else made?.release();
    } catch {
      choose("backend", "cpu");
      note(status, "WebGPU is not available in this browser, so the CPU is used. The tokens are the same.");
    }
    await update();
  }

  async function openLink(): Promise<void> {
    const { screen: shared, faults } = readLink({ dialect: oneOf(["", ...DIALECTS]), scene: oneOf(SCENES) });
    for (const [key, id] of Object.entries(BOXES)) box(id).value = shared[key as keyof Screen];
    settings.replace(shared.request);
    chat.restore(JSON.parse(shared.chat));
    chat.source.expectFolder(shared.folder);
    for (const group of ["view", "backend"] as const) choose(group, shared[group]);
    box("draft").checked = shared.draft === "on";
    [draws, luck] = [Number(shared.draw), shared.luck || DEFAULTS.luck];
    note(status, faults.join(" "), faults.length > 0);
    await chooseBackend();
  }

  async function share(): Promise<void> {
    if (!writeLink(screen())) return note(status, "The browser refuses so long a link. Shorten the request.", true);
    const isCopied = await navigator.clipboard?.writeText(location.href).then(
      () => true,
      () => false,
    );
    note(status, isCopied ? "The link to this page is copied." : "The address bar holds the link to this page.");
    isAboutLink = true;
  }

  function tryExample(example: Example): void {
    try {
      settings.setAll(fieldsOf(example));
      chat.tryExample(example);
    } catch (error) {
      note(byId("model-note"), `Mend or clear the request first: ${messageOf(error)}`, true);
    }
  }

  function onClick(button: HTMLElement, act: () => void): HTMLElement {
    button.addEventListener("click", () => {
      act();
      change();
    });
    return button;
  }

  for (const [title, example] of Object.entries(EXAMPLES)) {
    byId("examples").append(onClick(element("button", { type: "button" }, title), () => tryExample(example)));
  }
  onClick(byId("draw"), () => draws++);
  onClick(byId("clear"), () => settings.replace("{}"));
  byId("share").addEventListener("click", share);
  byId("backend").addEventListener("change", () => {
    note(status, "");
    void chooseBackend();
  });
  // Browsers limit how often the address may change, so a slider writes it only when it is let go.
  addEventListener("input", ({ target }) => ((target as HTMLInputElement).type === "range" ? update() : change()));
  addEventListener("change", updateLink);
  // A browser brings only a box's caret into view, which on a phone may leave the rest under the chart.
  addEventListener("focusin", ({ target }) => {
    if (target instanceof HTMLTextAreaElement) requestAnimationFrame(() => target.scrollIntoView({ block: "nearest" }));
  });
  addEventListener("hashchange", openLink);
  (document.querySelector("main") as HTMLElement).hidden = false;
  await openLink();
}

start().catch((error: unknown) =>
  note(status, `The playground could not start. Reload the page to try again. ${messageOf(error)}`, true),
);
