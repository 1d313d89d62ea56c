package kiln.runtime;

import java.nio.charset.StandardCharsets;

/** A failure of the runtime. */
public final class KilnException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** 2 is a wrong argument, 3 a bad bundle or tensor, 4 the device or memory, and 5 a fault in kiln. */
  public final int status;

  KilnException(int status, byte[] message) {
    super(new String(message, StandardCharsets.UTF_8));
    this.status = status;
  }
}
