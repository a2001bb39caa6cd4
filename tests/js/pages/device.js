// Buffers for the tests that use WebGPU, and a count of what is asked of the browser.

export const newDevice = async (options) => (await navigator.gpu.requestAdapter(options)).requestDevice();

const COPYING = GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;

export function upload(device, array, usage = COPYING | GPUBufferUsage.STORAGE) {
  const buffer = device.createBuffer({ size: Math.ceil(array.byteLength / 4) * 4, usage, mappedAtCreation: true });
  new Uint8Array(buffer.getMappedRange()).set(new Uint8Array(array.buffer, array.byteOffset, array.byteLength));
  buffer.unmap();
  return buffer;
}

export async function download(device, buffer, offset = 0, size = buffer.size - offset) {
  const copy = device.createBuffer({ size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, offset, copy, 0, size);
  device.queue.submit([encoder.finish()]);
  await copy.mapAsync(GPUMapMode.READ);
  return copy.getMappedRange();
}

/**
 * What `work` asks of WebGPU, seen at the browser's own API and not counted by the library: the
 * size of each map, the other waits, and the buffers that it has made and not destroyed.
 */
export async function watchWebGpu(work) {
  const seen = { submits: 0, maps: [], otherWaits: 0, pipelines: 0, created: 0, left: new Set() };
  const watchers = [
    [GPUQueue, "submit", () => seen.submits++],
    [GPUQueue, "onSubmittedWorkDone", () => seen.otherWaits++],
    [GPUBuffer, "mapAsync", (buffer, [, , size]) => seen.maps.push(size ?? buffer.size)],
    [GPUBuffer, "destroy", (buffer) => seen.left.delete(buffer)],
    [GPUDevice, "createComputePipeline", () => seen.pipelines++],
    [GPUDevice, "createBuffer", (_device, _args, buffer) => seen.left.add(buffer) && seen.created++],
  ];
  const originals = watchers.map(([kind, name]) => kind.prototype[name]);
  for (const [at, [kind, name, note]] of watchers.entries()) {
    kind.prototype[name] = function (...args) {
      const result = originals[at].apply(this, args);
      note(this, args, result);
      return result;
    };
  }
  try {
    const result = await work();
    return { ...seen, result };
  } finally {
    for (const [at, [kind, name]] of watchers.entries()) kind.prototype[name] = originals[at];
  }
}
