#pragma once

#include <nlohmann/json.hpp>

#include "tools/kiln/console.h"

namespace kiln::tool {

using Json = nlohmann::ordered_json;

inline std::string toText(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}
inline void printJson(const Json& json) { printLine(toText(json)); }

}  // namespace kiln::tool
