#pragma once

#include <nlohmann/json.hpp>

#include "kiln/tool/console.h"

namespace kiln::tool {

using Json = nlohmann::ordered_json;

inline void printJson(const Json& json) {
  printLine(json.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace kiln::tool
