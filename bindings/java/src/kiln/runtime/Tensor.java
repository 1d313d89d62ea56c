package kiln.runtime;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** A dense row-major tensor in a direct buffer. */
public final class Tensor {
  /** The common element types. The others have the numbers of ONNX's TensorProto.DataType too. */
  public static final int FLOAT32 = 1, UINT8 = 2, INT8 = 3, INT32 = 6, INT64 = 7, BOOL = 9, FLOAT16 = 10;

  private final int type;
  private final long[] shape;
  private final ByteBuffer data;

  /** Shares the bytes from the buffer's position to its limit, which must be in the machine's byte order. */
  public Tensor(int type, ByteBuffer data, long... shape) {
    if (!data.isDirect()) throw new IllegalArgumentException("a tensor needs a buffer from ByteBuffer.allocateDirect");
    this.type = type;
    this.shape = shape.clone();
    this.data = data.slice();
  }

  public static Tensor of(float[] values, long... shape) {
    Tensor tensor = new Tensor(FLOAT32, ByteBuffer.allocateDirect(Math.multiplyExact(Float.BYTES, values.length)), shape);
    tensor.data().asFloatBuffer().put(values);
    return tensor;
  }

  public static Tensor of(long[] values, long... shape) {
    Tensor tensor = new Tensor(INT64, ByteBuffer.allocateDirect(Math.multiplyExact(Long.BYTES, values.length)), shape);
    tensor.data().asLongBuffer().put(values);
    return tensor;
  }

  public int type() {
    return type;
  }

  public long[] shape() {
    return shape.clone();
  }

  /** A view of the bytes, in the machine's order. */
  public ByteBuffer data() {
    return data.duplicate().order(ByteOrder.nativeOrder());
  }
}
