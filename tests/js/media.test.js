// Images and audio in a session, against transformers.js's own `generate`. With LOGITWISE_MODELS, SmolVLM runs too.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { AutoModelForImageTextToText, AutoProcessor, cat, RawImage, UltravoxModel } from "@huggingface/transformers";
import { generateText } from "ai";
import { languageModel } from "logitwise/ai-sdk";
import { Session } from "logitwise/transformers";
import { writeLlava, writeQwenVision, writeUltravox } from "./support/media-models.js";

const tiny = { Llava: writeLlava(), "Qwen3.5": writeQwenVision(), Ultravox: writeUltravox() };
after(() => Object.values(tiny).map((folder) => rmSync(folder, { recursive: true })));
const folders = {
  ...tiny,
  ...(process.env.LOGITWISE_MODELS && { SmolVLM: join(process.env.LOGITWISE_MODELS, "smolvlm") }),
};

/** A host, whose `encodings` count the runs of its image or audio encoder. */
async function load(name) {
  const options = { dtype: "fp32", local_files_only: true };
  const model = await (name === "Ultravox" ? UltravoxModel : AutoModelForImageTextToText).from_pretrained(
    folders[name],
    options,
  );
  const processor = await AutoProcessor.from_pretrained(folders[name], options);
  // SmolVLM would otherwise encode 13 tiles of each picture.
  if (name === "SmolVLM") processor.image_processor.do_image_splitting = false;
  const host = { model, processor, tokenizer: processor.tokenizer, encodings: 0 };
  const encoder = model.sessions.vision_encoder ?? model.sessions.audio_encoder;
  const run = encoder.run.bind(encoder);
  encoder.run = (...inputs) => ++host.encodings && run(...inputs);
  return host;
}

/** A disc of this colour on white. */
function disc(colour) {
  const pixel = (at) => (Math.hypot((at % 96) - 48, Math.floor(at / 96) - 32) < 24 ? colour : [255, 255, 255]);
  return new RawImage(Uint8ClampedArray.from(Array.from({ length: 96 * 64 }, (_, at) => pixel(at)).flat()), 96, 64, 3);
}

const [RED, BLUE] = [disc([255, 0, 0]), disc([0, 0, 255])];
const tone = (pitch) => Float32Array.from({ length: 16_000 }, (_, at) => Math.sin(at * pitch) * Math.sin(at / 900));
const ask = (part, text = "What colour is the circle?") => ({ role: "user", content: [part, { type: "text", text }] });
const GREEDY = { max_new_tokens: 8, do_sample: false, repetition_penalty: 1 };

/** Qwen's processor takes one image, so the inputs for several are joined here. */
async function severalImages(processor, text, images) {
  const each = await Promise.all(images.map((image) => processor.image_processor(image)));
  const lengths = each.map(({ pixel_values }) => pixel_values.dims[0] / 4);
  const joined = (name) =>
    cat(
      each.map((inputs) => inputs[name]),
      0,
    );
  const expanded = text.replaceAll("<|image_pad|>", (pad) => pad.repeat(lengths.shift()));
  return {
    ...processor.tokenizer(expanded),
    pixel_values: joined("pixel_values"),
    image_grid_thw: joined("image_grid_thw"),
  };
}

async function stock({ model, processor }, name, messages, content) {
  const text = processor.apply_chat_template(messages, { add_generation_prompt: true });
  const ordered = name === "Llava" ? [content, text] : [text, content];
  const inputs = await (Array.isArray(content) ? severalImages(processor, text, content) : processor(...ordered));
  const [ids] = (await model.generate({ ...inputs, ...GREEDY })).tolist();
  const length = inputs.input_ids.dims[1];
  return { prompt: ids.slice(0, length).map(Number), tokens: ids.slice(length).map(Number) };
}

for (const name of Object.keys(folders)) {
  test(`${name} answers two questions about one part as transformers.js does, and encodes it once`, async (context) => {
    const host = await load(name);
    const [type, first, other] = name === "Ultravox" ? ["audio", tone(0.1), tone(0.7)] : ["image", RED, BLUE];
    const session = new Session(host);
    const answer = async (messages, content) => {
      const before = host.encodings;
      const result = await session.generate(messages, GREEDY).result;
      const encodings = host.encodings - before;
      assert.deepEqual({ prompt: result.prompt, tokens: result.tokens }, await stock(host, name, messages, content));
      context.diagnostic(result.text);
      return { ...result, encodings };
    };
    const messages = [ask({ type, [type]: first })];
    const one = await answer(messages, first);
    // A copy, such as a worker gets with each message, is the same picture.
    const again = [ask({ type, [type]: structuredClone(first) }), { role: "assistant", content: "Red." }];
    const two = await answer([...again, { role: "user", content: "What is behind it?" }], first);
    const reworded = await answer([ask({ type, [type]: first }, "What shape is this?")], first);
    const changed = await answer([ask({ type, [type]: other }, "What shape is this?")], other);
    assert.deepEqual(
      [one, two, reworded, changed].map(({ encodings }) => encodings),
      [1, 0, 0, 1],
    );
    assert.ok(two.usage.cachedTokens >= one.prompt.length - 5, JSON.stringify(two.usage));
    if (name !== "SmolVLM") assert.notDeepEqual(changed.tokens, reworded.tokens);
  });
}

test("an image may come in OpenAI's form or through the AI SDK, and pasted markers stay text", async () => {
  const host = await load("Qwen3.5");
  const session = new Session(host);
  const png = await RED.toSharp().png().toBuffer();
  const text = "Is <|vision_start|><|image_pad|><|vision_end|> red?";
  const answer = async (part) => (await session.generate([ask(part, text)], GREEDY).result).text;
  const expected = await answer({ type: "image", image: RED });
  assert.equal(
    await answer({ type: "image_url", image_url: { url: `data:image/png;base64,${png.toString("base64")}` } }),
    expected,
  );
  assert.equal(await answer({ type: "image", image: new Blob([png]) }), expected);
  const messages = [ask({ type: "file", mediaType: "image/png", data: png }, text)];
  assert.equal((await generateText({ model: languageModel(host, { params: GREEDY }), messages })).text, expected);

  const two = [
    ask({ type: "image", image: BLUE }),
    { role: "assistant", content: "Blue." },
    ask({ type: "image", image: RED }),
  ];
  assert.deepEqual(
    (await session.generate(two, GREEDY).result).tokens,
    (await stock(host, "Qwen3.5", two, [BLUE, RED])).tokens,
  );
  const { promptTokens } = await session.count(two);
  const cut = { overflow: "drop_oldest", limits: { max_total_tokens: { max: promptTokens } } };
  assert.deepEqual(
    (await session.generate(two, GREEDY, cut).result).tokens,
    (await stock(host, "Qwen3.5", two.slice(2), RED)).tokens,
  );
});

test("a part that cannot be served is refused by name, before any work", async () => {
  const host = await load("Llava");
  const image = { type: "image", image: RED };
  const plain = { chatTemplate: { chat_template: "{% for m in messages %}{{ m.content }}{% endfor %}" } };
  for (const [messages, message, { processor = host.processor, ...options } = {}] of [
    [[ask({ type: "audio", audio: tone(0.1) })], /message 0 has a part of the type "audio"/],
    [[ask({ type: "video" })], /type "video"/],
    [[ask({ type: "image", url: "/etc/hostname" })], /"\/etc\/hostname".*RawImage.read/],
    [[ask({ type: "image" })], /an image that is undefined/],
    [[ask({ type: "image", image: new Uint8Array(9) })], /processor cannot read/],
    [[{ role: "system", content: [image] }, ask(image)], /message 0 has a part of the type "image"/],
    [[ask(image)], /needs a host of/, { processor: null }],
    [[ask(image)], /chat template writes nothing/, plain],
  ]) {
    await assert.rejects(new Session({ ...host, processor }).generate(messages, {}, options).result, {
      code: "unsupported",
      message,
    });
  }
  assert.equal(host.encodings, 0);
});
