import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import kiln.runtime.KilnException;
import kiln.runtime.Model;
import kiln.runtime.Tensor;

/** The Java binding's tests. test_java.py makes the files, and runs this in their folder with assertions on. */
public final class ModelTest {
  static Tensor images() throws Exception {
    byte[] bytes = Files.readAllBytes(Path.of("images.bin"));
    // The position is not 0, as in a buffer that has a header.
    ByteBuffer buffer = ByteBuffer.allocateDirect(8 + bytes.length).position(8).put(bytes).position(8);
    return new Tensor(Tensor.FLOAT32, buffer, 10, 1, 8, 8);
  }

  static void checkDigits(Model model, Tensor images) {
    Map<String, Tensor> outputs = model.run(Map.of("image", images));
    model.run(Map.of("image", Tensor.of(new float[64], 1, 1, 8, 8))); // The first outputs must outlast this.
    assert List.copyOf(outputs.keySet()).equals(List.of("digit", "probabilities"));
    assert outputs.get("digit").type() == Tensor.INT64;
    for (int digit = 0; digit < 10; ++digit) assert outputs.get("digit").data().asLongBuffer().get(digit) == digit;
  }

  static void checkFails(int status, String words, Runnable action) {
    try {
      action.run();
    } catch (RuntimeException error) {
      assert (error instanceof KilnException ? ((KilnException) error).status : 0) == status : error;
      assert error.getMessage().contains(words) : error;
      return;
    }
    throw new AssertionError("nothing said: " + words);
  }

  static void loadsAndRuns() throws Exception {
    Tensor images = images();
    try (Model model = Model.load("digits \ud83d\udd25.kiln")) {
      assert Arrays.equals(model.inputs().get("image").shape(), new long[] {-1, 1, 8, 8});
      assert new String(model.blob("note"), StandardCharsets.UTF_8).equals("digits");
      IntStream.range(0, 16).parallel().forEach(turn -> checkDigits(model, images));
    }
    try (FileChannel file = FileChannel.open(Path.of("webgpu.kiln"));
        Model model = Model.load(file.map(FileChannel.MapMode.READ_ONLY, 0, file.size()))) {
      checkDigits(model, images);
    }
  }

  static void keepsStateAndTakesManyTensors() {
    Map<String, Tensor> inputs = new HashMap<>();
    for (int i = 0; i < 40; ++i) inputs.put("x" + i, Tensor.of(new long[] {i}, 1));
    inputs.put("none", Tensor.of(new float[0], 0));
    try (Model model = Model.load("sums.kiln")) {
      for (long total : new long[] {780, 1560, 780}) {
        Map<String, Tensor> outputs = model.run(inputs);
        assert outputs.get("y40").data().getLong() == total;
        assert outputs.get("y39").data().getLong() == -39;
        assert outputs.get("y42").data().capacity() == 0;
        if (total == 1560) model.resetState();
      }
    }
  }

  static void reportsMistakes() {
    checkFails(3, "missing \ud83d\udd25", () -> Model.load("missing \ud83d\udd25"));
    checkFails(3, "not a kiln bundle", () -> Model.load(ByteBuffer.allocateDirect(9)));
    checkFails(0, "allocateDirect", () -> new Tensor(Tensor.UINT8, ByteBuffer.allocate(1), 1));
    Model model = Model.load("webgpu.kiln");
    checkFails(2, "picture", () -> model.run(Map.of("picture", Tensor.of(new float[64], 1, 1, 8, 8))));
    checkFails(3, "has 240 bytes", () -> model.run(Map.of("image", Tensor.of(new float[60], 1, 1, 8, 8))));
    checkFails(2, "no blob", () -> model.blob("labels"));
    model.close();
    model.close();
    checkFails(0, "closed", model::inputs);
  }

  public static void main(String[] words) throws Exception {
    loadsAndRuns();
    keepsStateAndTakesManyTensors();
    reportsMistakes();
    System.out.println("passed");
  }
}
