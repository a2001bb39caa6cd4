// The little that the adapter imports from its optional peer, so that building does not need it.
// The packaging tests check the adapter against the real types.

declare module "@huggingface/transformers" {
  export const env: {
    backends: { onnx: { wasm?: { proxy?: boolean }; webgpu?: { device?: GPUDevice | Promise<GPUDevice> } } };
  };
  export class Processor {
    static uses_chat_template_file: boolean;
    static from_pretrained(model: string, options?: object): Promise<Processor>;
    chat_template: string;
  }
  export class RawImage {
    constructor(data: Uint8Array, width: number, height: number, channels: 1 | 2 | 3 | 4);
    static fromBlob(blob: Blob): Promise<RawImage>;
    static fromCanvas(canvas: unknown): RawImage;
    data: Uint8Array;
    width: number;
    height: number;
    channels: 1 | 2 | 3 | 4;
  }
  export function cat(tensors: unknown[], axis: number): unknown;
  export function topk(tensor: unknown, k: number): Promise<unknown[]>;
  export const DynamicCache: new <T>(tensors: Record<string, T>) => Record<string, T>;
  export const Tensor: { new (type: string, data: unknown, dims: number[]): unknown; new (ortTensor: object): unknown };
}
