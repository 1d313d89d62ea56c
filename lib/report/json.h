#pragma once

#include <nlohmann/json.hpp>

namespace kiln {

using Json = nlohmann::ordered_json;

inline std::string toText(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace kiln
