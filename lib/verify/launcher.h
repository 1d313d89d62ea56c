#pragma once

#include "lib/verify/runtime_calls.h"
#include "lib/verify/samples.h"

namespace kiln {

/// Runs a kernel or a graph from arrays on the host.
class Launcher {
 public:
  Launcher(aot::Device device, aot::Function function, Signature signature);

  /// An ndarray that is given the same array as in the last run stays on the device, as that run left it.
  void run(const NamedArrays& inputs);
  /// The results, and then the ndarrays.
  std::vector<std::string> outputNames() const;
  Array output(size_t index) const;

 private:
  struct Uploaded {
    aot::Ndarray ndarray;
    Array source;
  };

  const aot::Ndarray& upload(const std::string& name, const Array& array);

  aot::Device device_;
  aot::Function function_;
  Signature signature_;
  aot::Stream stream_;
  std::map<std::string, Uploaded> ndarrays_;
};

/// The sizes that the arguments set, by their dimensions or, for integers, by their values.
SizeValues sizesOfArguments(const Signature& signature, const NamedArrays& arguments);
/// Adds zeros for each ndarray that is left out, if the other arguments decide its shape.
void addZeroedNdarrays(const Signature& signature, NamedArrays& arguments);

}  // namespace kiln
