// Finds the images and the audio among a message's parts, in the forms of transformers.js, OpenAI and the AI SDK.

import { RawImage } from "@huggingface/transformers";
import { classOf, describe, LogitwiseError } from "../errors.js";

export type MediaKind = "image" | "audio";

/** The content of one part, copied when the call is made. */
export interface MediaSource {
  kind: MediaKind;
  /** A file's bytes, an image's pixels, or the bytes of a sound's samples. */
  data: Uint8Array | Blob;
  /** The width, the height and the channels, if `data` is pixels. */
  shape?: [number, number, 1 | 2 | 3 | 4] | undefined;
  /** The number of its message, for errors. */
  message: number;
}

export interface Part {
  type?: unknown;
  mediaType?: unknown;
  [key: string]: unknown;
}

export function kindOf(part: Part | null): MediaKind | undefined {
  const type = String(part?.type === "file" ? part.mediaType : part?.type);
  if (/^(image|image_url|input_image)($|\/)/.test(type)) return "image";
  return /^(audio|input_audio)($|\/)/.test(type) ? "audio" : undefined;
}

export function partFault(message: number, what: string, cause?: unknown): LogitwiseError {
  return new LogitwiseError("unsupported", `prompt: message ${message} has ${what}`, { field: "prompt", cause });
}

/** Looks through wrappers such as OpenAI's `image_url: { url }` and the AI SDK's `data: { data }`. */
function contentOf(value: unknown): unknown {
  if (classOf(value) !== "Object" || "width" in (value as object)) return value;
  const { image, image_url, audio, input_audio, url, data } = value as Part;
  return contentOf(image ?? image_url ?? audio ?? input_audio ?? url ?? data);
}

function fromBase64(text: string): Uint8Array | undefined {
  try {
    return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  } catch {
    return undefined;
  }
}

function imageData(content: unknown, mayBeBase64: boolean): Pick<MediaSource, "data" | "shape"> | undefined {
  if (content instanceof Blob) return { data: content };
  if (classOf(content) === "ArrayBuffer" || classOf(content) === "Uint8Array") {
    return { data: new Uint8Array(content as ArrayBuffer).slice() };
  }
  if (typeof content === "string") {
    const [, base64 = mayBeBase64 ? content : undefined] = /^data:[^,]*;base64,(.*)$/s.exec(content) ?? [];
    const data = base64 === undefined ? undefined : fromBase64(base64);
    return data && { data };
  }
  const image = /Canvas/.test(classOf(content)) ? RawImage.fromCanvas(content) : (content as Partial<RawImage> | null);
  if (!ArrayBuffer.isView(image?.data)) return undefined;
  return { data: Uint8Array.from(image.data), shape: [Number(image.width), Number(image.height), image.channels ?? 4] };
}

export function sourceOf(part: Part, kind: MediaKind, message: number): MediaSource {
  const content = contentOf(part);
  if (kind === "audio") {
    if (classOf(content) === "Float32Array") {
      return { kind, message, data: new Uint8Array((content as Float32Array).slice().buffer) };
    }
    const allowed = "a Float32Array of samples at the processor's rate, as read_audio gives";
    throw partFault(message, `audio that is ${describe(content)}; it must be ${allowed}`);
  }
  const image = imageData(content, part.type === "file");
  if (image) return { kind, message, ...image };
  // A request from a client could otherwise make the app read its own files, or any address.
  const allowed = "a RawImage, a canvas, a Blob, bytes or a data URL. Load a URL or a path with RawImage.read first";
  throw partFault(message, `an image that is ${describe(content)}; it must be ${allowed}`);
}
