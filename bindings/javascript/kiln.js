// Runs kiln's bundles in a browser, through the runtime's C API. kiln.d.ts describes the interface.
import createRuntime from "./kiln_runtime.js";

// By the numbers of kiln_type.
const TYPES = {
  1: ["float32", Float32Array], 2: ["uint8", Uint8Array], 3: ["int8", Int8Array], 4: ["uint16", Uint16Array],
  5: ["int16", Int16Array], 6: ["int32", Int32Array], 7: ["int64", BigInt64Array], 9: ["bool", Uint8Array],
  10: ["float16", Uint16Array], 11: ["float64", Float64Array], 12: ["uint32", Uint32Array],
  13: ["uint64", BigUint64Array], 16: ["bfloat16", Uint16Array], 17: ["float8e4m3fn", Uint8Array],
  18: ["float8e4m3fnuz", Uint8Array], 19: ["float8e5m2", Uint8Array], 20: ["float8e5m2fnuz", Uint8Array],
  21: ["uint4", Uint8Array], 22: ["int4", Int8Array], 23: ["float4e2m1", Uint8Array], 24: ["float8e8m0", Uint8Array],
  25: ["uint2", Uint8Array], 26: ["int2", Int8Array], 27: ["float6e2m3", Uint8Array], 28: ["float6e3m2", Uint8Array],
};
const [USAGE, INPUT, RESOURCE] = [2, 3, 4];
const [METADATA, BLOBS] = [0, 1];
// The largest of the C API's structures is kiln_tensor.
const STRUCTURE_WORDS = 6;

export class KilnError extends Error {
  name = "KilnError";

  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// The runtime has one stack, so a call that waits for the device must end before the next begins.
let lastTurn = Promise.resolve();
function inTurn(action) {
  const result = lastTurn.then(action);
  lastTurn = result.catch(() => {});
  return result;
}

// Returns what backends/webgpu/device/host_browser.cpp expects of the module.
async function openDevice() {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter || !WebAssembly.Suspending) {
    throw new KilnError(
      RESOURCE,
      "kiln needs WebGPU and WebAssembly's promise integration; use a browser that has both, over HTTPS or from localhost",
    );
  }
  const language = navigator.gpu.wgslLanguageFeatures;
  const requiredFeatures = ["shader-f16", ...(language.has("subgroup_id") ? ["subgroups"] : [])].filter((name) =>
    adapter.features.has(name),
  );
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  const device = await adapter.requestDevice({
    requiredFeatures,
    requiredLimits: { maxBufferSize, maxStorageBufferBindingSize },
  });
  const filters = ["validation", "out-of-memory", "internal"];
  const watch = () => filters.forEach((filter) => device.pushErrorScope(filter));
  watch();
  return {
    preinitializedWebGPUDevice: device,
    adapterFacts: {
      name: adapter.info.description || `${adapter.info.vendor} ${adapter.info.architecture}`,
      isFallback: adapter.info.isFallbackAdapter,
      features: [...requiredFeatures.map((name) => (name === "subgroups" ? "subgroupArithmetic" : name)), ...language],
      largestBuffer: Math.min(maxBufferSize, 2 ** 31 - 1),
      largestBinding: maxStorageBufferBindingSize,
    },
    async takeError() {
      const errors = Promise.all(filters.map(() => device.popErrorScope()));
      watch();
      return (await errors).find((error) => error)?.message ?? "";
    },
  };
}

// The memory that one turn passes to the runtime. Views of it are never kept, because it may grow and move.
class Arguments {
  #addresses = [];

  constructor(runtime) {
    this.runtime = runtime;
  }

  copy(view) {
    const address = this.runtime._malloc(view.byteLength || 1);
    if (!address) throw new KilnError(RESOURCE, `there is no room for ${view.byteLength} more bytes`);
    this.#addresses.push(address);
    this.runtime.HEAPU8.set(new Uint8Array(view.buffer, view.byteOffset, view.byteLength), address);
    return address;
  }

  text(text) {
    return this.copy(new TextEncoder().encode(`${text}\0`));
  }

  read(address, bytes, Kind = Uint8Array) {
    return new Kind(this.runtime.HEAPU8.slice(address, address + bytes).buffer);
  }

  async call(name, ...values) {
    const status = await this.runtime[`_kiln_${name}`](...values);
    if (status) throw new KilnError(status, this.runtime.UTF8ToString(this.runtime._kiln_last_error()));
  }

  // Calls a function whose last parameter receives a handle or a structure, and returns the words of that.
  async receive(name, ...values) {
    const address = this.copy(new Uint32Array(STRUCTURE_WORDS));
    await this.call(name, ...values, address);
    return this.read(address, 4 * STRUCTURE_WORDS, Uint32Array);
  }

  // Calls `name` for each index that `name_count` allows.
  async list(name, ...values) {
    const items = [];
    const count = this.runtime[`_kiln_${name}_count`](...values);
    while (items.length < count) items.push(await this.receive(name, ...values, items.length));
    return items;
  }

  async tensors(name, context) {
    return (await this.list(name, context)).map(([text, code, rank, shape, data, bytes]) => ({
      name: this.runtime.UTF8ToString(text),
      code,
      shape: Array.from(this.read(shape, 8 * rank, BigInt64Array), Number),
      data: this.read(data, bytes, TYPES[code][1]),
    }));
  }

  async entries(module, section) {
    const entries = await this.list("module_entry", module, section);
    return entries.map(([name, data, bytes]) => [this.runtime.UTF8ToString(name), this.read(data, bytes)]);
  }

  free() {
    this.#addresses.forEach((address) => this.runtime._free(address));
  }
}

let runtime;
let device;

function withArguments(action) {
  return inTurn(async () => {
    runtime ??= await createRuntime(await openDevice());
    const memory = new Arguments(runtime);
    try {
      device ??= (await memory.receive("device_open", 0))[0];
      return await action(memory);
    } finally {
      memory.free();
    }
  });
}

class Model {
  #context;
  #codes;

  constructor(context, inputs, outputs, metadata, blobs) {
    const describe = ({ name, code, shape }) => ({ name, type: TYPES[code][0], shape });
    this.#context = context;
    this.#codes = new Map(inputs.map(({ name, code }) => [name, code]));
    this.inputs = inputs.map(describe);
    this.outputs = outputs.map(describe);
    this.metadata = new Map(metadata.map(([key, bytes]) => [key, new TextDecoder().decode(bytes)]));
    this.blobs = new Map(blobs);
  }

  #use(action) {
    return withArguments((memory) => {
      if (!this.#context) throw new KilnError(USAGE, "the model has been freed; load it again");
      return action(memory);
    });
  }

  #encode(memory, name, { data, shape }) {
    const code = this.#codes.get(name);
    if (!code) throw new KilnError(USAGE, `the model has no input '${name}'; it has ${[...this.#codes.keys()].join(", ")}`);
    const [type, Kind] = TYPES[code];
    if (!(data instanceof Kind) || !shape?.every(Number.isInteger))
      throw new KilnError(INPUT, `the input '${name}' is ${type}; give it as {data: ${Kind.name}, shape: [integers]}`);
    const dimensions = memory.copy(BigInt64Array.from(shape, BigInt));
    return [memory.text(name), code, shape.length, dimensions, memory.copy(data), data.byteLength];
  }

  run(inputs) {
    return this.#use(async (memory) => {
      const tensors = Object.entries(inputs).map(([name, tensor]) => this.#encode(memory, name, tensor));
      await memory.call("context_run", this.#context, memory.copy(Uint32Array.from(tensors.flat())), tensors.length);
      const outputs = await memory.tensors("context_output", this.#context);
      return Object.fromEntries(outputs.map(({ name, data, shape }) => [name, { data, shape }]));
    });
  }

  resetState() {
    return this.#use((memory) => memory.call("context_reset_state", this.#context));
  }

  truncateState(length) {
    return this.#use((memory) => memory.call("context_truncate_state", this.#context, BigInt(length)));
  }

  free() {
    return inTurn(() => {
      runtime._kiln_context_free(this.#context);
      this.#context = 0;
    });
  }
}

async function bytesOf(bundle) {
  if (ArrayBuffer.isView(bundle)) return bundle;
  if (bundle instanceof ArrayBuffer) return new Uint8Array(bundle);
  const response = await fetch(bundle);
  if (!response.ok) throw new KilnError(INPUT, `cannot read '${bundle}': the server says ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}

export async function load(bundle, { model } = {}) {
  const bytes = await bytesOf(bundle);
  return withArguments(async (memory) => {
    const [module] = await memory.receive("module_load_memory", device, memory.copy(bytes), bytes.byteLength);
    try {
      const [context] = await memory.receive("context_create", module, model === undefined ? 0 : memory.text(model));
      return new Model(
        context,
        await memory.tensors("context_input", context),
        await memory.tensors("context_output", context),
        await memory.entries(module, METADATA),
        await memory.entries(module, BLOBS),
      );
    } finally {
      runtime._kiln_module_free(module); // The context keeps what it needs.
    }
  });
}
