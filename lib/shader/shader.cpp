#include "lib/shader/shader.h"

#include <algorithm>

namespace kiln::shader {

ElementType registerType(ElementType type) {
  if (type == ElementType::Bool || byteSize(type) >= 4) return type;
  return isReal(type)            ? ElementType::Float32
         : isSignedInteger(type) ? ElementType::Int32
                                 : ElementType::Uint32;
}

int64_t Array::bindingCount(const BindingLimits& limits) const {
  return count.isConstant() ? std::max<int64_t>(ceilDiv(bytes(), limits.largestRange).constant(), 1) : 1;
}

std::vector<int> Shader::arguments() const {
  std::vector<int> places;
  for (int place = 0; place < std::ssize(arrays); ++place) {
    if (arrays[place].space != Array::Space::Shared) places.push_back(place);
  }
  std::ranges::stable_partition(places,
                                [&](int place) { return arrays[place].space != Array::Space::Result; });
  std::ranges::stable_partition(places,
                                [&](int place) { return arrays[place].space == Array::Space::Sizes; });
  return places;
}

int64_t Shader::firstBinding(int array, const BindingLimits& limits) const {
  int64_t binding = 0;
  for (const int earlier : arguments()) {
    if (earlier == array) break;
    binding += arrays[earlier].bindingCount(limits);
  }
  return binding;
}

int64_t Shader::pushConstantBytes(const Target& target) const {
  return 4 * std::ssize(sizes) + (target.access == BufferAccess::Addresses ? 8 * std::ssize(arguments()) : 0);
}

}  // namespace kiln::shader
