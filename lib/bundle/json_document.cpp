#include "lib/bundle/json_document.h"

#include "kiln/support/error.h"

namespace kiln {
namespace {

using Json = nlohmann::json;

/// Empties the tree from the leaves up, because destroying an empty container does not allocate.
void dismantle(Json& json) {
  if (!json.is_structured()) return;
  for (Json& child : json) dismantle(child);
  json.clear();
}

// NOLINTBEGIN(readability-identifier-naming): the parser calls these
class Builder {
 public:
  explicit Builder(Json& root) : next_(&root) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double, const std::string&) { return add(nullptr); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(Json::binary_t&) { return false; }
  bool start_object(size_t) { return open(Json::value_t::object); }
  bool start_array(size_t) { return open(Json::value_t::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool key(std::string& name) {
    next_ = &(*open_.back())[name];
    dismantle(*next_);
    return true;
  }
  static bool parse_error(size_t, const std::string&, const Json::exception& error) {
    throw InputError(error.what());
  }

 private:
  Json& place() { return open_.empty() || open_.back()->is_object() ? *next_ : open_.back()->emplace_back(); }

  bool add(Json value) {
    place() = std::move(value);
    return true;
  }

  bool open(Json::value_t kind) {
    constexpr size_t deepest = 2000;
    if (open_.size() == deepest) throw InputError("its JSON is nested over ", deepest, " deep");
    open_.push_back(&(place() = Json(kind)));
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  Json* next_;  ///< where the value goes, unless that is at the end of a list
  std::vector<Json*> open_;
};
// NOLINTEND(readability-identifier-naming)

}  // namespace

// Delegating to another constructor makes the destructor run if parsing throws.
JsonDocument::JsonDocument(std::string_view text) : JsonDocument() {
  Builder builder(root_);
  Json::sax_parse(text, &builder, Json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
}

JsonDocument::~JsonDocument() { dismantle(root_); }  // NOLINT(bugprone-exception-escape)

}  // namespace kiln
