#include <algorithm>
#include <filesystem>

#include "kiln/support/npy.h"
#include "kiln/support/output_files.h"
#include "lib/onnx/tensor_file.h"
#include "lib/verify/comparison.h"
#include "lib/verify/runner.h"
#include "tools/kiln/commands/commands.h"
#include "tools/kiln/commands/labels.h"
#include "tools/kiln/console.h"

namespace kiln::tool {
namespace {

std::string elementText(const Array& array, int64_t index) {
  if (array.type() == ElementType::Uint64) return concat(static_cast<uint64_t>(array.at(index).integer()));
  if (!isReal(array.type())) return concat(array.at(index).integer());
  return array.type() == ElementType::Float64 ? toString(array.realAt(index))
                                              : toString(static_cast<float>(array.realAt(index)));
}

std::string preview(const Array& array) {
  constexpr int64_t mostShown = 10;
  Words parts;
  for (int64_t i = 0; i < std::min(array.size(), mostShown); ++i) parts.push_back(elementText(array, i));
  if (array.size() > mostShown) parts.emplace_back("...");
  return join(parts, " ");
}

/// Prints the verdict on one output, and returns whether it matches.
bool matches(const std::string& name, const Array& actual, const Array& expected,
             const RunArguments& arguments) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    printLine(name, ": MISMATCH, it is ", actual.type(), actual.shape(), " but ", expected.type(),
              expected.shape(), " was expected");
    return false;
  }
  const auto [wrong, firstWrong, largestError] =
      compare(actual, expected,
              {.absolute = arguments.absoluteTolerance, .relative = arguments.relativeTolerance})
          .elements;
  if (wrong == 0) {
    printLine(name, ": matches, largest error ", static_cast<float>(largestError));
  } else {
    printLine(name, ": MISMATCH in ", wrong, " of ", actual.size(), " elements, largest error ",
              static_cast<float>(largestError), "; element ", firstWrong, " is ",
              elementText(actual, firstWrong), " but ", elementText(expected, firstWrong), " was expected");
  }
  return wrong == 0;
}

}  // namespace

int runCommand(const RunArguments& arguments) {
  const size_t device = deviceForBundle(arguments.bundle, arguments.device);
  logInfo(deviceNotice(device));
  Runner runner(arguments.bundle, device, arguments.function);
  const Signature& signature = runner.signature();
  const Words names = runner.outputNames();
  const Labels labels = arguments.labels.empty() ? Labels() : readLabels(runner.module(), arguments.labels);
  TensorSet inputs = readInputs(arguments, signature);
  addZeroedNdarrays(signature, inputs.arrays);
  const NamedArrays expected = arguments.expectDirectory.empty()
                                   ? NamedArrays()
                                   : readExpectedOutputs(arguments.expectDirectory, names);
  for (const std::string& path : arguments.earlierDirectories) {
    NamedArrays earlier = readSample(path, signature.parameters, logInfo).arrays;
    addZeroedNdarrays(signature, earlier);
    runner.run(earlier);
  }
  runner.run(inputs.arrays);

  OutputFiles files;
  bool allMatch = true;
  bool isLabelled = false;
  for (size_t i = 0; i < names.size(); ++i) {
    const Array output = runner.output(i);
    if (const auto wanted = expected.find(names[i]); wanted != expected.end()) {
      allMatch = matches(names[i], output, wanted->second, arguments) && allMatch;
    } else {
      printLine(names[i], ": ", output.type(), output.shape(), ' ', preview(output));
    }
    if (!labels.empty()) isLabelled = printLabels(output, labels) || isLabelled;
    if (arguments.outputDirectory.empty()) continue;
    files.add(std::filesystem::path(arguments.outputDirectory) /
                  concat("output_", i, inputs.isNpy ? ".npy" : ".pb"),
              inputs.isNpy ? encodeNpy(output) : encodeTensorProto(output, names[i]));
  }
  files.commit();
  if (!arguments.labels.empty() && !isLabelled)
    throw UsageError("--labels: ", quote(arguments.labels), " has ", labels.size(),
                     " labels, and no output has that many classes");
  return allMatch ? 0 : 1;
}

}  // namespace kiln::tool
