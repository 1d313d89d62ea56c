#include "lib/verify/launcher.h"

#include <algorithm>

#include "lib/verify/seeded_sample.h"

namespace kiln {

Launcher::Launcher(aot::Device device, aot::Function function, Signature signature)
    : device_(std::move(device)),
      function_(std::move(function)),
      signature_(std::move(signature)),
      stream_(createHandle<aot::Stream>(kiln_stream_create, device_.get())) {}

const aot::Ndarray& Launcher::upload(const std::string& name, const Array& array) {
  const auto known = ndarrays_.find(name);
  if (known != ndarrays_.end() && known->second.source.bytes().data() == array.bytes().data())
    return known->second.ndarray;
  const auto ndarray =
      createHandle<aot::Ndarray>(kiln_ndarray_create, device_.get(), static_cast<int32_t>(array.type()),
                                 array.shape().size(), array.shape().data(), KILN_MEMORY_DEVICE);
  throwIfFailed(kiln_ndarray_write(ndarray.get(), array.bytes().data(), array.bytes().size()));
  return ndarrays_.insert_or_assign(name, Uploaded{ndarray, array}).first->second.ndarray;
}

void Launcher::run(const NamedArrays& inputs) {
  std::vector<kiln_argument> arguments;
  for (const Parameter& parameter : signature_.parameters) {
    if (!inputs.contains(parameter.name)) continue;
    const Array& array = inputs.at(parameter.name);
    arguments.push_back(parameter.passing == Passing::Value
                            ? aot::Argument(asTensor(parameter.name, array))
                            : aot::Argument(parameter.name.c_str(), upload(parameter.name, array)));
  }
  throwIfFailed(kiln_stream_launch(stream_.get(), function_.get(), arguments.data(), arguments.size()));
  throwIfFailed(kiln_stream_wait(stream_.get()));
}

std::vector<std::string> Launcher::outputNames() const {
  std::vector<std::string> names = namesOf(signature_.results);
  for (const Parameter& parameter : signature_.parameters) {
    if (parameter.passing != Passing::Value) names.push_back(parameter.name);
  }
  return names;
}

Array Launcher::output(size_t index) const {
  if (index < signature_.results.size()) {
    kiln_tensor result{};
    throwIfFailed(kiln_stream_result(stream_.get(), 0, index, &result));
    return copyOf(result);
  }
  const auto& [ndarray, source] = ndarrays_.at(outputNames()[index]);
  std::string bytes(source.bytes().size(), '\0');
  throwIfFailed(kiln_ndarray_read(ndarray.get(), bytes.data(), bytes.size()));
  return {source.type(), source.shape(), Buffer(std::move(bytes))};
}

SizeValues sizesOfArguments(const Signature& signature, const NamedArrays& arguments) {
  SizeValues sizes;
  for (const Parameter& parameter : signature.parameters) {
    if (!arguments.contains(parameter.name)) continue;
    const Array& array = arguments.at(parameter.name);
    if (parameter.passing == Passing::Value && array.size() == 1 && !isReal(array.type()))
      sizes.emplace(parameter.name, array.at(0).integer());
    addSizes(parameter.shape, array.shape(), sizes);
  }
  return sizes;
}

void addZeroedNdarrays(const Signature& signature, NamedArrays& arguments) {
  const SizeValues sizes = sizesOfArguments(signature, arguments);
  const auto isKnown = [&](const Expr& dimension) {
    return dimension.isConstant() || sizes.contains(dimension.asAtom()->name);
  };
  for (const Parameter& parameter : signature.parameters) {
    if (parameter.passing != Passing::Ndarray || arguments.contains(parameter.name) ||
        !std::ranges::all_of(parameter.shape, isKnown))
      continue;
    const std::vector<int64_t> shape = evaluate(parameter.shape, sizes);
    arguments.emplace(parameter.name, Array(parameter.type, shape,
                                            Buffer(std::string(countBytes(parameter.type, shape), '\0'))));
  }
}

}  // namespace kiln
