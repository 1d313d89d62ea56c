#pragma once

#include <map>
#include <string_view>

#include "kiln/runtime.hpp"

namespace kiln::provider {

/// Loads a session's bundles. Unless the user has chosen a device, each goes to the first one with its API.
class Devices {
 public:
  explicit Devices(size_t chosen);

  aot::Module loadFile(const std::string& path);
  aot::Module loadMemory(std::string_view bundle);

 private:
  const aot::Device& opened(size_t index);

  size_t chosen_;
  std::map<size_t, aot::Device> opened_;
};

}  // namespace kiln::provider
