// What every back end must know of Mesa's software driver, whose Vulkan side is called lavapipe.
#pragma once

#include "kiln/support/error.h"
#include "lib/runtime/device.h"

namespace kiln::runtime {

/// Mesa's major version, or 0 for any other driver.
inline int64_t llvmpipeRelease(const DeviceInfo& info) {
  if (!info.name.starts_with("llvmpipe")) return 0;
  // Older releases have their version only in the text, and the oldest have no text.
  constexpr int64_t lastWithoutText = 21;
  const size_t at = info.driver.find("Mesa ");
  if (at == std::string::npos) return lastWithoutText;
  return parseInteger(split(info.driver.substr(at + 5), '.')[0]).value_or(lastWithoutText);
}

/// Whether the release silently ends a shader's loops after 65,535 iterations in all.
inline bool cutsLoopsShort(int64_t release) { return release > 0 && release < 26; }

inline ResourceError loopCutShort(int64_t release) {
  return ResourceError(
      "the lavapipe of Mesa ", release,
      " cut a kernel short after 65,535 loop iterations, so results on this device are wrong "
      "until it is opened again; use Mesa 26 or later, or smaller inputs");
}

}  // namespace kiln::runtime
