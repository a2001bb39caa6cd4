// Just enough to write an ONNX graph by hand, with seeded random weights.

import { createRequire } from "node:module";

const { onnx } = createRequire(import.meta.url)(
  "../node_modules/onnxruntime-web/lib/onnxjs/ort-schema/protobuf/onnx.js",
);

export const [FLOAT, INT32, INT64] = [1, 6, 7];

function described(name, elemType, dims) {
  const dim = dims.map((size) => (typeof size === "string" ? { dimParam: size } : { dimValue: size }));
  return { name, type: { tensorType: { elemType, shape: { dim } } } };
}

/** Each method that makes a value returns its name. */
export class Graph {
  #parts = { name: "tiny", input: [], output: [], initializer: [], node: [] };
  #count = 0;
  #random = 1;

  input(name, type, dims) {
    this.#parts.input.push(described(name, type, dims));
    return name;
  }

  output(name, type, dims) {
    this.#parts.output.push(described(name, type, dims));
    return name;
  }

  #constant(tensor) {
    this.#parts.initializer.push({ name: `constant${this.#count++}`, ...tensor });
    return this.#parts.initializer.at(-1).name;
  }

  integers(int64Data, dims = [int64Data.length]) {
    return this.#constant({ dims, dataType: INT64, int64Data });
  }

  floats(dims, valueAt) {
    const length = dims.reduce((product, size) => product * size);
    return this.#constant({ dims, dataType: FLOAT, floatData: Array.from({ length }, (_, at) => valueAt(at)) });
  }

  /** Uniform from `-scale` to `scale`, by Park and Miller's generator. */
  weights(dims, scale) {
    return this.floats(dims, () => {
      this.#random = (this.#random * 48271) % 2147483647;
      return scale * (this.#random / 1073741823.5 - 1);
    });
  }

  /** Returns the first output. An attribute is a whole number or a fraction. */
  apply(opType, input, { output = [`value${this.#count++}`], domain, ...attributes } = {}) {
    const attribute = Object.entries(attributes).map(([name, value]) =>
      Number.isInteger(value) ? { name, type: 2, i: value } : { name, type: 1, f: value },
    );
    this.#parts.node.push({ name: `node${this.#count++}`, opType, domain, input, output, attribute });
    return output[0];
  }

  encode() {
    const opsetImport = [{ version: 21 }, { domain: "com.microsoft", version: 1 }];
    return onnx.ModelProto.encode(
      onnx.ModelProto.fromObject({ irVersion: 10, opsetImport, graph: this.#parts }),
    ).finish();
  }
}
