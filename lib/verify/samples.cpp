#include "lib/verify/samples.h"

#include <algorithm>
#include <filesystem>
#include <random>
#include <set>

#include "kiln/support/error.h"
#include "kiln/support/npy.h"
#include "lib/bundle/zip.h"
#include "lib/media/media.h"
#include "lib/onnx/tensor_file.h"
#include "lib/support/error_context.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

bool hasExtension(const fs::path& file, const std::set<std::string>& extensions) {
  return extensions.contains(lowerCase(file.extension().string()));
}

bool isMediaName(const fs::path& file) { return hasExtension(file, {".png", ".jpg", ".jpeg", ".wav"}); }

/// The N of a name like "input_N".
std::optional<size_t> positionIn(const std::string& name, const std::string& prefix) {
  const std::optional<int64_t> position =
      name.starts_with(prefix) ? parseInteger(name.substr(prefix.size())) : std::nullopt;
  return position >= 0 ? std::optional<size_t>(*position) : std::nullopt;
}

std::optional<size_t> positionOfFile(const fs::path& file, const std::string& role) {
  const bool isTensor = hasExtension(file, {".pb", ".npy"}) || (role == "input" && isMediaName(file));
  return isTensor ? positionIn(file.stem(), role + '_') : std::nullopt;
}

std::set<fs::path> filesIn(const std::string& folder) {
  std::error_code error;
  std::set<fs::path> files{fs::directory_iterator(folder, error), fs::directory_iterator()};
  if (error) throw InputError("cannot read the folder ", quote(folder), ": ", error.message());
  return files;
}

NamedArrays decodeNpz(const Buffer& file) {
  NamedArrays arrays;
  for (const auto& [entry, bytes] : readZip(file)) {
    const std::string name = entry.ends_with(".npy") ? entry.substr(0, entry.size() - 4) : entry;
    arrays.emplace(name, withContext(quote(name), [&] { return decodeNpy(bytes); }));
  }
  return arrays;
}

/// `portOf` is called only for a picture or a sound, whose tensor depends on the input that takes it.
TensorFile decodeFile(const Buffer& file, const std::string& path, const std::function<Parameter()>& portOf,
                      const MessageSink& inform) {
  if (!isPicture(file) && !isWave(file)) return decodeTensorFile(file, path);
  const Parameter port = portOf();
  if (isPicture(file)) return {"", withContext(quote(path), [&] { return decodePicture(file, port); })};
  const Sound sound = withContext(quote(path), [&] { return readSound(path, port); });
  inform(concat(quote(path), " has ", sound.rate, " samples a second, and is not resampled"));
  return {"", sound.samples};
}

/// Gathers the inputs or the outputs of one run.
class SampleReader {
 public:
  SampleReader(std::string role, const Parameters& ports, const MessageSink& inform)
      : role_(std::move(role)), ports_(ports), names_(namesOf(ports)), inform_(inform) {}

  TensorSet read(const std::string& path) {
    std::error_code ignored;
    if (fs::is_regular_file(path, ignored) || fs::is_fifo(path, ignored)) {
      readLoneFile(path);
    } else {
      for (const fs::path& file : filesIn(path)) {
        if (const auto position = positionOfFile(file, role_))
          readFile(file, Buffer::ofFile(file), *position);
      }
    }
    return std::move(result_);
  }

 private:
  void readFile(const std::string& path, const Buffer& file, size_t position) {
    const auto [name, data] = decodeFile(file, path, [&] { return portAt(path, position); }, inform_);
    add(path, name.empty() ? portAt(path, position).name : name, data);
    result_.isNpy = !path.ends_with(".pb");
  }

  void readLoneFile(const std::string& path) {
    const Buffer file = Buffer::ofFile(path);
    if (isZip(file)) {
      result_.isNpy = true;
      for (const auto& [name, data] : withContext(quote(path), [&] { return decodeNpz(file); })) {
        // NumPy numbers the arrays that were saved without names.
        const auto position = std::ranges::count(names_, name) == 0 ? positionIn(name, "arr_") : std::nullopt;
        add(path, position ? portAt(path, *position).name : name, data);
      }
    } else if (std::ranges::count(ports_, false, &Parameter::isOptional) == 1) {
      readFile(path, file, std::ranges::find(ports_, false, &Parameter::isOptional) - ports_.begin());
    } else {
      throw UsageError(quote(path), " is one tensor, but the ", role_, "s are ", names_,
                       "; give a .npz file, or a folder of ", role_, "_N files");
    }
  }

  const Parameter& portAt(const std::string& path, size_t position) const {
    if (position >= ports_.size())
      throw InputError(quote(path), " is one too many: the model has ", ports_.size(), ' ', role_, 's');
    return ports_[position];
  }

  void add(const std::string& path, const std::string& name, const Array& data) {
    if (std::ranges::count(names_, name) == 0)
      throw UsageError(quote(path), " holds ", quote(name), ", but the model has no such ", role_, ". ",
                       suggestName(name, names_));
    // A model may list one output twice.
    if (!result_.arrays.emplace(name, data).second && std::ranges::count(names_, name) == 1)
      throw InputError(quote(path), " is the second file for ", quote(name), "; remove one");
  }

  std::string role_;
  const Parameters& ports_;
  std::vector<std::string> names_;
  const MessageSink& inform_;
  TensorSet result_;
};

}  // namespace

Array readInputFile(const std::string& path, const Parameter& input, const MessageSink& inform) {
  const Buffer file = Buffer::ofFile(path);
  if (!isZip(file)) return decodeFile(file, path, [&] { return input; }, inform).data;
  const NamedArrays arrays = withContext(quote(path), [&] { return decodeNpz(file); });
  if (arrays.contains(input.name)) return arrays.at(input.name);
  if (arrays.size() == 1) return arrays.begin()->second;
  throw InputError(quote(path), " has ", arrays.size(), " arrays, and none is named ", quote(input.name),
                   "; save that one alone");
}

TensorSet readSample(const std::string& path, const Parameters& inputs, const MessageSink& inform) {
  return SampleReader("input", inputs, inform).read(path);
}

std::vector<NamedArrays> readSamples(const std::vector<std::string>& paths, const Parameters& inputs,
                                     const MessageSink& inform) {
  std::vector<NamedArrays> samples;
  for (const std::string& path : paths) {
    std::error_code ignored;
    std::set<fs::path> files = fs::is_directory(path, ignored) ? filesIn(path) : std::set<fs::path>();
    if (std::ranges::any_of(files,
                            [](const fs::path& file) { return positionOfFile(file, "input").has_value(); }))
      files.clear();
    std::erase_if(files, [](const fs::path& file) {
      return file.filename().string().starts_with('.') ||
             !(isMediaName(file) || hasExtension(file, {".npz"}));
    });
    if (files.empty()) files.insert(path);
    for (const fs::path& file : files) samples.push_back(readSample(file, inputs, inform).arrays);
  }
  return samples;
}

NamedArrays readExpectedOutputs(const std::string& path, const std::vector<std::string>& names) {
  Parameters ports;
  for (const std::string& name : names) ports.push_back({name});
  NamedArrays outputs = SampleReader("output", ports, Listener().inform).read(path).arrays;
  if (outputs.empty()) throw InputError(quote(path), " holds no output_N.pb or output_N.npy to compare with");
  return outputs;
}

void addSeededInputs(const Plan& plan, const SizeValues& sizes, NamedArrays& inputs,
                     const std::map<std::string, int64_t>& limits) {
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed)
  for (const Port& port : plan.inputs) {
    if (inputs.contains(port.name) || port.defaultWeight) continue;
    const std::vector<int64_t> shape = evaluate(port.shape, sizes);
    const int64_t limit = limits.contains(port.name) ? limits.at(port.name) : 2;
    std::vector<double> values(countElements(shape));
    for (double& value : values)
      value = isReal(port.type) ? static_cast<double>(random()) / 0x1p31 - 1
                                : static_cast<double>(random() % limit);
    inputs.emplace(port.name, Array::ofReals(port.type, shape, values));
  }
}

}  // namespace kiln
