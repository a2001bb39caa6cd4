// Has the core check one call of a session, loads what the call needs, and encodes its prompt. A bad call so costs
// no forward pass.

import { flag, list, optionalWhole, type TokenIds, tokenIds } from "../arguments.js";
import { type Diagnostic, inWasm } from "../errors.js";
import { SESSION_OPTIONS } from "../generated.js";
import { Grammars } from "../grammar.js";
import { type AnyOptions, APP_PARAMS, type ParamsInput, withRequest } from "../request.js";
import { CallHandle, type GenerationHandle, type Request } from "../wasm/core.js";
import type { Driver } from "./driver.js";
import { Generation } from "./generation.js";
import { contextLength, type Host, partsOf, samplerOptions, vocabularyOf } from "./host.js";
import { type EncodedPrompt, encodeChat, encodeTextOrIds, isChat, jsonText } from "./prompt.js";
import type { SessionDefaults } from "./session-options.js";
import { compiledTemplate, isTokenVariable, templateSource } from "./template.js";
import { jsonSchemaOf } from "./typed.js";

/** What the core needs to check a call, beside a sampler's options. */
interface CallFacts {
  template: string | undefined;
  toolTemplate: string | undefined;
  toolFormat?: string | undefined;
  schema: object | undefined;
  variables: object;
  isChat: boolean;
  continues: boolean;
}

const grammarsByTokenizer = new WeakMap<object, Promise<Grammars>>();

function sharedGrammars(tokenizer: object): Promise<Grammars> {
  const grammars = grammarsByTokenizer.get(tokenizer) ?? Grammars.load(vocabularyOf(tokenizer));
  grammarsByTokenizer.set(tokenizer, grammars);
  grammars.catch(() => grammarsByTokenizer.delete(tokenizer));
  return grammars;
}

/** The core refuses an option among the settings by its name, but a schema or a signal need not be JSON. */
function withPlainOptions(input: ParamsInput): ParamsInput {
  const misplaced = SESSION_OPTIONS.filter((name) => (input as Record<string, unknown>)[name] !== undefined);
  return misplaced.length === 0 ? input : Object.fromEntries(misplaced.map((name) => [name, true]));
}

/** A call that is valid. It must be freed. */
export class Call {
  private constructor(
    private readonly host: Host,
    private readonly inner: CallHandle,
    private readonly sampler: AnyOptions,
    private readonly given: SessionDefaults<unknown>,
  ) {}

  static async check(host: Host, prompt: unknown, input: ParamsInput, given: SessionDefaults<unknown>): Promise<Call> {
    const { chatTemplate = {} } = given;
    const isVariable = (name: string) => name !== "chat_template" && !isTokenVariable(name);
    const facts: CallFacts = {
      template: templateSource(host, chatTemplate, false),
      toolTemplate: templateSource(host, chatTemplate, true),
      schema: given.schema === undefined ? undefined : jsonSchemaOf(given.schema),
      variables: Object.fromEntries(Object.entries(chatTemplate).filter(([name]) => isVariable(name))),
      isChat: isChat(prompt),
      continues: flag("continue", given.continue),
    };
    const sampler = samplerOptions(host, given);
    const check = () => {
      const make = (request: Request) =>
        new CallHandle(request, jsonText("options", facts), contextLength(partsOf(host).model));
      return inWasm(() => withRequest(withPlainOptions(input), { ...sampler, [APP_PARAMS]: given.params }, make));
    };
    if (!facts.isChat || facts.toolTemplate === undefined) {
      // A prompt that is no chat needs the template only for the format of its calls.
      const inner = check();
      if (!inner.has_tool_format() || facts.toolTemplate === undefined) return new Call(host, inner, sampler, given);
      inner.free();
    }
    facts.toolFormat = (await compiledTemplate(host, chatTemplate, true)).tool_format();
    return new Call(host, check(), sampler, given);
  }

  /** What the generation will not warn of. */
  get warnings(): Diagnostic[] {
    return JSON.parse(this.inner.warnings());
  }

  async encode(prompt: unknown, looksAhead: boolean): Promise<EncodedPrompt> {
    const { tokenizer } = partsOf(this.host);
    if (!isChat(prompt)) return encodeTextOrIds(tokenizer, prompt);
    const template = await compiledTemplate(this.host, this.given.chatTemplate, this.inner.has_tools());
    const encoded = encodeChat(template, tokenizer, prompt, this.inner.chat_settings(), looksAhead);
    this.inner.set_shared_with_next_turn(encoded.sharedWithNextTurn);
    return encoded;
  }

  #start(prompt: number[], driver: Driver, start: (request: Request) => GenerationHandle): Generation {
    const options = { ...this.sampler, defaults: undefined, prompt, vocabSize: driver.passes.vocabSize };
    return new Generation(inWasm(() => withRequest({}, options, start)));
  }

  async generation(prompt: number[], driver: Driver): Promise<Generation> {
    const draft = optionalWhole("draft", this.given.draft);
    const fastForward = flag("fastForward", this.given.fastForward ?? true);
    if (this.inner.needs_grammars()) this.sampler.grammars ??= await sharedGrammars(this.host.tokenizer);
    return this.#start(prompt, driver, (request) => this.inner.generate(request, driver.record, draft, fastForward));
  }

  scoring(prompt: number[], driver: Driver, continuations: ReadonlyArray<string | TokenIds>): Generation {
    for (const [index, one] of Array.from(list("continuations", continuations, "texts or lists of ids")).entries()) {
      if (typeof one === "string") this.inner.add_text(one);
      else this.inner.add_ids(tokenIds(`continuations[${index}]`, one, false));
    }
    return this.#start(prompt, driver, (request) => this.inner.score(request, driver.record));
  }

  free(): void {
    this.inner.free();
  }
}
