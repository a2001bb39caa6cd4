// Has the core check one call of a session, loads what the call needs, and encodes its prompt. A bad call so costs
// no forward pass.

import { type Diagnostic, inWasm, LogitwiseError } from "../errors.js";
import { Grammars } from "../grammar.js";
import { type AnyOptions, APP_PARAMS, withRequest } from "../request.js";
import { jsonSchemaOf } from "../schema.js";
import type { Vocabulary } from "../vocabulary.js";
import { CallHandle, type GenerationHandle, type Request } from "../wasm/core.js";
import { Braces } from "./braces.js";
import type { Driver } from "./driver.js";
import { Generation } from "./generation.js";
import { decoderStart, type Host, hardContext, partsOf, samplerOptions, vocabularyOf } from "./host.js";
import { type Medium, mediumOf, PromptMedia } from "./media.js";
import { type EncodedPrompt, encodeChat, encodeTextOrIds, jsonText, type PromptCopy } from "./prompt.js";
import type { ChosenOptions } from "./session-options.js";
import { compiledTemplate, isTokenVariable, templateSource } from "./template.js";

/** A call as it was when it was made. */
export interface CallInput<T = unknown> {
  prompt: PromptCopy;
  request: Uint8Array;
  options: ChosenOptions<T>;
  /** Whether the prompt is only the beginning of a later one. */
  isBeginning?: boolean;
}

/** What the core needs to check a call, beside a sampler's options. */
interface CallFacts {
  template: string | undefined;
  toolTemplate: string | undefined;
  toolFormat?: string | undefined;
  schema: object | undefined;
  describeSchema: boolean | undefined;
  variables: object;
  isChat: boolean;
  continues: boolean;
}

const grammarsByVocabulary = new WeakMap<Vocabulary, Promise<Grammars>>();

function sharedGrammars(vocabulary: Vocabulary): Promise<Grammars> {
  const grammars = grammarsByVocabulary.get(vocabulary) ?? Grammars.load(vocabulary);
  grammarsByVocabulary.set(vocabulary, grammars);
  grammars.catch(() => grammarsByVocabulary.delete(vocabulary));
  return grammars;
}

async function check(host: Host, { prompt, request, options }: CallInput): Promise<CallHandle> {
  const { chatTemplate = {} } = options;
  const isVariable = (name: string) => name !== "chat_template" && !isTokenVariable(name);
  const facts: CallFacts = {
    template: templateSource(host, chatTemplate, false),
    toolTemplate: templateSource(host, chatTemplate, true),
    schema: options.schema === undefined ? undefined : jsonSchemaOf("schema", options.schema),
    describeSchema: options.describeSchema,
    variables: Object.fromEntries(Object.entries(chatTemplate).filter(([name]) => isVariable(name))),
    isChat: "messages" in prompt,
    continues: options.continue,
  };
  const make = (inner: Request) => new CallHandle(inner, jsonText("options", facts), hardContext(partsOf(host).model));
  const read = () =>
    inWasm(() => withRequest(request, { ...samplerOptions(host, options), [APP_PARAMS]: options.params }, make));
  if (facts.toolTemplate === undefined) return read();
  if (!facts.isChat) {
    // A prompt that is no chat needs the template only for the format of its calls.
    const call = read();
    if (!call.has_tool_format()) return call;
    call.free();
  }
  facts.toolFormat = (await compiledTemplate(host, chatTemplate, true)).tool_format();
  return read();
}

/** The core sees only the decoder's prompt, so the encoder's is checked here. */
function checkSource(host: Host, call: CallHandle, ids: number[]): void {
  inWasm(() => call.check_prompt(ids.length));
  const { size } = vocabularyOf(host.tokenizer);
  const index = ids.findIndex((id) => id >= size);
  if (index < 0) return;
  const message = `prompt[${index}] is ${ids[index]}, but ids run from 0 to ${size - 1}`;
  throw new LogitwiseError("invalid_token", message, { field: "prompt" });
}

/** A call that is valid, with its prompt encoded. It must be freed. */
export class Call {
  /** Is set by `generation`, if the grammar needs braces that the model lacks. */
  braces: Braces | undefined;

  private constructor(
    private readonly host: Host,
    private readonly driver: Driver,
    private readonly inner: CallHandle,
    private readonly options: ChosenOptions,
    /** For a model with an encoder, this is the encoder's input. */
    readonly prompt: EncodedPrompt,
    /** The media of all the messages, also of those that were dropped. */
    readonly media: Medium[],
  ) {}

  /** @param known Media that need not be processed again. */
  static async of(
    host: Host,
    driver: Driver,
    input: CallInput,
    known: Medium[],
    interrupt: AbortSignal,
  ): Promise<Call> {
    const { prompt, options, isBeginning = false } = input;
    const { model, tokenizer } = partsOf(host);
    const inner = await check(host, input);
    try {
      if (!("ids" in prompt) && inner.lacks_quote_source()) {
        inner.quote_from("text" in prompt ? prompt.text : prompt.messages, "messages" in prompt);
      }
      const media: Medium[] = [];
      let encoded: EncodedPrompt;
      if ("messages" in prompt) {
        const template = await compiledTemplate(host, options.chatTemplate, inner.has_tools());
        for (const source of prompt.media) {
          interrupt.throwIfAborted();
          const placeholder = inWasm(() => template.placeholder(source.kind));
          media.push(await mediumOf(host, source, placeholder, [...known, ...media]));
        }
        encoded = encodeChat(template, tokenizer, prompt.messages, inner.chat_settings(), {
          mostTokens: options.overflow === "drop_oldest" ? inner.most_prompt_tokens() : undefined,
          looksAhead: !model.config.is_encoder_decoder && !driver.record.can_cut(),
          isBeginning,
          expansions: media.map((medium) => medium.expansion),
        });
        inner.set_shared_with_next_turn(encoded.sharedWithNextTurn);
      } else {
        encoded = encodeTextOrIds(tokenizer, prompt);
      }
      if (model.config.is_encoder_decoder) checkSource(host, inner, encoded.ids);
      return new Call(host, driver, inner, options, encoded, media);
    } catch (error) {
      inner.free();
      throw error;
    }
  }

  /** What the generation will not warn of. */
  get warnings(): Diagnostic[] {
    return JSON.parse(this.inner.warnings());
  }

  /** The tokens that the context has left after a prompt of `length`, or null if it has no limit. */
  room(length: number): number | null {
    const context = this.inner.max_total_tokens();
    return context === undefined ? null : Math.max(0, context - length);
  }

  /** The media that are in the prompt, in their places. */
  promptMedia(): PromptMedia {
    const { ids, media } = this.prompt;
    return new PromptMedia(
      partsOf(this.host).model,
      ids,
      media.map((index) => this.media[index] as Medium),
    );
  }

  #start(start: (request: Request) => GenerationHandle, more?: AnyOptions): Generation {
    const first = decoderStart(partsOf(this.host).model);
    const prompt = first === undefined ? this.prompt.ids : [first];
    const { vocabSize } = this.driver.passes;
    const options = { ...samplerOptions(this.host, this.options), defaults: undefined, prompt, vocabSize, ...more };
    return new Generation(inWasm(() => withRequest({}, options, start)));
  }

  async generation(): Promise<Generation> {
    const { draft, fastForward, grammars } = this.options;
    let more: AnyOptions | undefined;
    if (this.inner.needs_grammars() && !grammars) {
      this.braces = Braces.of(this.host);
      const vocabulary = this.braces?.vocabulary ?? vocabularyOf(this.host.tokenizer);
      more = { vocabulary, grammars: await sharedGrammars(vocabulary) };
    }
    return this.#start((request) => this.inner.generate(request, this.driver.record, draft, fastForward), more);
  }

  prefill(): Generation {
    inWasm(() => this.inner.check_prompt(this.prompt.ids.length));
    return this.#start((request) => this.inner.prefill(request, this.driver.record));
  }

  /** Has a cache that cannot be cut keep what this prompt shares with `ids`. */
  keepWhatIsSharedWith(ids: number[]): void {
    const end = this.prompt.ids.findIndex((id, at) => id !== ids[at]);
    this.inner.set_shared_with_next_turn(Math.max(end, 0));
  }

  /** @param areBeginnings Whether a reply may go on after a continuation. */
  scoring(continuations: Array<string | Uint32Array>, areBeginnings = false): Generation {
    inWasm(() => this.inner.check_prompt(this.prompt.ids.length));
    for (const one of continuations) {
      if (typeof one === "string") this.inner.add_text(one);
      else this.inner.add_ids(one);
    }
    const hasEncoder = Boolean(partsOf(this.host).model.config.is_encoder_decoder);
    return this.#start((request) => this.inner.score(request, this.driver.record, hasEncoder, areBeginnings));
  }

  free(): void {
    this.inner.free();
  }
}
