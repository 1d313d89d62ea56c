// onnxruntime's C++ API. A plugin is handed the table of functions, and does not link to the library.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

namespace kiln::provider {

inline constexpr const char* providerName = "KilnExecutionProvider";

using Nodes = std::vector<Ort::ConstNode>;
using Values = std::vector<Ort::ConstValueInfo>;

/// Does `action`, and turns what it throws into a status, since no exception may reach onnxruntime.
template <typename Action>
OrtStatus* guarded(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

/// A node's input or output that is left out has an empty name.
inline std::string nameOf(Ort::ConstValueInfo value) { return value ? value.GetName() : ""; }

inline std::vector<std::string> namesOf(const Values& values) {
  std::vector<std::string> names;
  for (const Ort::ConstValueInfo& value : values) names.push_back(nameOf(value));
  return names;
}

}  // namespace kiln::provider
