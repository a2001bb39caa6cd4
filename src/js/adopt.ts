// Hands wgpu a device and buffers that JavaScript has made.
//
// wgpu has no call for that, so for the length of one synchronous call we answer the request by
// which it would make its own. This leans on wgpu's internals, and the browser tests guard it.

import { type BufferHandle, GpuHandle } from "./wasm/core.js";

function withStandIns<T>(standIns: Array<[owner: object, key: string, value: unknown]>, call: () => T): T {
  const originals = standIns.map(([owner, key]) => Object.getOwnPropertyDescriptor(owner, key));
  try {
    for (const [owner, key, value] of standIns)
      Object.defineProperty(owner, key, { value, configurable: true, writable: true });
    return call();
  } finally {
    for (const [index, [owner, key]] of standIns.entries()) {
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
    return withStandIns([[navigator, "gpu", gpu]], GpuHandle.open);
  // wgpu looks for a page or a worker, and a device from a Node add-on has neither.
  return withStandIns(
    [
      [globalThis, "Window", Object],
      [globalThis, "navigator", { gpu }],
    ],
    GpuHandle.open,
  );
}

export function adoptBuffer(gpu: GpuHandle, device: GPUDevice, buffer: GPUBuffer): BufferHandle {
  return withStandIns([[device, "createBuffer", () => buffer]], () => gpu.wrap(buffer.size, buffer.usage));
}
