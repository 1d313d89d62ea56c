// The PopART facade is C++14, and holds nothing of kiln's own headers.
#pragma once

// Plugins written for PopART count on its headers to bring these in.
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <sstream>
#include <string>
#include <typeinfo>
#include <vector>

namespace popart {

class Graph;
class Ir;
class Op;
class Tensor;

using TensorId = std::string;
using OpId = int;
using InIndex = int;
using OutIndex = int;
using Shape = std::vector<int64_t>;

constexpr int kilnAbiVersion = 1;

namespace detail {
/// Keep the handles for one call of a transform or a pattern. Those must not be kept beyond it.
class HandleTable;
class Workspace;
}  // namespace detail

}  // namespace popart
