/** A bool takes one byte. The floats that JavaScript lacks are given as their bits. */
export type ElementType =
  | "float32" | "float64" | "float16" | "bfloat16" | "bool"
  | "int8" | "int16" | "int32" | "int64" | "uint8" | "uint16" | "uint32" | "uint64"
  | "int4" | "uint4" | "int2" | "uint2"
  | "float8e4m3fn" | "float8e4m3fnuz" | "float8e5m2" | "float8e5m2fnuz" | "float8e8m0"
  | "float4e2m1" | "float6e2m3" | "float6e3m2";

export type Data =
  | Float32Array | Float64Array | Int8Array | Int16Array | Int32Array | BigInt64Array
  | Uint8Array | Uint16Array | Uint32Array | BigUint64Array;

/** Dense and row-major. */
export interface Tensor {
  data: Data;
  shape: readonly number[];
}

/** An input or an output as the model declares it. A dynamic dimension is -1. */
export interface Port {
  name: string;
  type: ElementType;
  shape: number[];
}

export class KilnError extends Error {
  /** 2 is a wrong argument, 3 a bad bundle or tensor, 4 the device or memory, and 5 a fault in kiln. */
  readonly status: number;
}

/** Calls may overlap, and then take turns. */
export interface Model {
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
  /** The model's metadata_props. */
  readonly metadata: ReadonlyMap<string, string>;
  /** The files and text of the compiler option opaque_blobs. */
  readonly blobs: ReadonlyMap<string, Uint8Array>;

  /** Leave the inputs alone until it is done. The outputs are the caller's own. */
  run(inputs: Record<string, Tensor>): Promise<Record<string, Tensor>>;
  /** Empties or zeroes the state that --state keeps on the device. */
  resetState(): Promise<void>;
  /** Keeps only the first tokens, or other steps, of each state that grows. */
  truncateState(length: number): Promise<void>;
  /** Gives the model's memory back. It cannot be used afterwards. */
  free(): Promise<void>;
}

/** Takes a bundle for the target webgpu, or its address. `model` is needed only for a bundle's later models. */
export function load(bundle: string | URL | BufferSource, options?: { model?: string }): Promise<Model>;
