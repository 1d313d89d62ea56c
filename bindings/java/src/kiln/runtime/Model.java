package kiln.runtime;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.LinkedHashMap;
import java.util.Map;

/** The first model of a bundle, on the best device. Threads may share it, and then take turns. */
public final class Model implements AutoCloseable {
  static {
    System.loadLibrary("kiln_runtime");
    System.loadLibrary("kiln_jni");
  }

  private long handle;

  private Model(long handle) {
    this.handle = handle;
  }

  public static Model load(String path) {
    return new Model(loadFile(encode(path)));
  }

  /** Takes a bundle in a direct buffer, such as a mapped asset. The buffer is not needed afterwards. */
  public static Model load(ByteBuffer bundle) {
    if (!bundle.isDirect()) throw new IllegalArgumentException("a bundle needs a direct buffer");
    return new Model(loadMemory(bundle.slice()));
  }

  /** The inputs as the model declares them, in order. A dynamic dimension is -1, and the data is the default, if any. */
  public synchronized Map<String, Tensor> inputs() {
    return ports(false);
  }

  /** Runs the model and waits for it. Returns copies of its outputs, in order. */
  public synchronized Map<String, Tensor> run(Map<String, Tensor> inputs) {
    int count = inputs.size();
    byte[][] names = new byte[count][];
    int[] types = new int[count];
    long[][] shapes = new long[count][];
    ByteBuffer[] data = new ByteBuffer[count];
    int index = 0;
    for (Map.Entry<String, Tensor> input : inputs.entrySet()) {
      names[index] = encode(input.getKey());
      types[index] = input.getValue().type();
      shapes[index] = input.getValue().shape();
      data[index++] = input.getValue().data();
    }
    run(openHandle(), names, types, shapes, data);
    return ports(true);
  }

  /** Empties or zeroes the state that --state keeps on the device. */
  public synchronized void resetState() {
    resetState(openHandle());
  }

  /** A file or text of the compiler option opaque_blobs. */
  public synchronized byte[] blob(String name) {
    return blob(openHandle(), encode(name));
  }

  @Override
  public synchronized void close() {
    free(handle);
    handle = 0;
  }

  private long openHandle() {
    if (handle == 0) throw new IllegalStateException("the model has been closed");
    return handle;
  }

  private Map<String, Tensor> ports(boolean areOutputs) {
    Map<String, Tensor> ports = new LinkedHashMap<>();
    listPorts(openHandle(), areOutputs, ports);
    return ports;
  }

  /** The native code calls this. Its memory lasts only until the next run, so the data is copied. */
  private static void addPort(Map<String, Tensor> ports, byte[] name, int type, long[] shape, ByteBuffer data) {
    ByteBuffer copy = ByteBuffer.allocateDirect(data == null ? 0 : data.capacity());
    if (data != null) copy.duplicate().put(data);
    ports.put(new String(name, StandardCharsets.UTF_8), new Tensor(type, copy, shape));
  }

  // JNI's own strings are not UTF-8 for every character.
  private static byte[] encode(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  private static native long loadFile(byte[] path);

  private static native long loadMemory(ByteBuffer bundle);

  private static native void free(long handle);

  private static native void run(long handle, byte[][] names, int[] types, long[][] shapes, ByteBuffer[] data);

  private static native void listPorts(long handle, boolean areOutputs, Map<String, Tensor> ports);

  private static native void resetState(long handle);

  private static native byte[] blob(long handle, byte[] name);
}
