#include "transforms/transforms.h"

namespace kiln {

std::string signatureOf(const Op& op) {
  std::string text = concat(op.type(), ' ', op.outputs().size());
  for (const auto& [name, value] : op.attributes()) {
    std::string content = toString(value);
    if (const auto* array = std::get_if<Array>(&value)) content += array->bytes().view();
    text += concat(' ', name, value.index(), ':', content.size(), ':', content);
  }
  return text;
}

}  // namespace kiln
