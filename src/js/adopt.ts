// Hands wgpu a device and buffers that JavaScript has made. wgpu has no API for that, so for the length of one
// synchronous call this module intercepts the request by which wgpu would make its own. That depends on wgpu's
// internals, which the browser tests guard.

import { LogitwiseError } from "./errors.js";
import { type BufferHandle, GpuHandle } from "./wasm/core.js";

/** Runs `call` with some properties overridden, and restores them afterwards. */
function withOverrides<T>(overrides: Array<[owner: object, key: string, value: unknown]>, call: () => T): T {
  const originals = overrides.map(([owner, key]) => Object.getOwnPropertyDescriptor(owner, key));
  try {
    for (const [owner, key, value] of overrides)
      Object.defineProperty(owner, key, { value, configurable: true, writable: true });
    return call();
  } finally {
    for (const [index, [owner, key]] of overrides.entries()) {
      const original = originals[index];
      if (original) Object.defineProperty(owner, key, original);
      else Reflect.deleteProperty(owner, key);
    }
  }
}

export function adoptDevice(device: GPUDevice): Promise<GpuHandle> {
  const adapter = {
    features: device.features,
    limits: device.limits,
    info: device.adapterInfo,
    requestDevice: async () => device,
  };
  const gpu = { requestAdapter: async () => adapter };
  if ("Window" in globalThis || "WorkerGlobalScope" in globalThis)
    return withOverrides([[navigator, "gpu", gpu]], GpuHandle.open);
  // wgpu looks for a page or a worker, and a device from a Node add-on has neither.
  return withOverrides(
    [
      [globalThis, "Window", Object],
      [globalThis, "navigator", { gpu }],
    ],
    GpuHandle.open,
  );
}

/** The `Object.prototype` of the page or frame that has made `value`. */
function realmOf(value: object): object {
  const prototype = Object.getPrototypeOf(value);
  return prototype === null ? value : realmOf(prototype);
}

export function adoptBuffer(gpu: GpuHandle, device: GPUDevice, buffer: GPUBuffer): BufferHandle {
  // Chromium reports another device's buffer as an error, but ends the page if that device is another frame's.
  if (realmOf(buffer) !== realmOf(device)) {
    const message = "buffer belongs to a device of another frame; create it on gpu.device";
    throw new LogitwiseError("invalid_buffer", message, { field: "buffer" });
  }
  return withOverrides([[device, "createBuffer", () => buffer]], () => gpu.wrap(buffer.size, buffer.usage));
}
