#include "kiln/support/npy.h"

#include <algorithm>
#include <charconv>

#include "kiln/support/error.h"

namespace kiln {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

/// The text between `open` and `close` that follows `key` in the header's dictionary.
std::string_view field(std::string_view header, std::string_view key, const char* open, const char* close) {
  const size_t colon = header.find(':', header.find(key));
  const size_t first = header.find_first_of(open, colon);
  const size_t last = first == std::string_view::npos ? first : header.find_first_of(close, first + 1);
  if (last == std::string_view::npos) throw InputError("the .npy header has no ", quote(key));
  return trim(header.substr(first + 1, last - first - 1));
}

std::string typeCode(ElementType type) {
  const char family = isReal(type) ? 'f' : isSignedInteger(type) ? 'i' : isUnsignedInteger(type) ? 'u' : 'b';
  return concat(family, byteSize(type));
}

ElementType parseType(std::string_view description) {
  using enum ElementType;
  for (const ElementType type :
       {Float32, Float64, Float16, Bool, Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32, Uint64}) {
    if (description.size() == 3 && description.ends_with(typeCode(type))) return type;
  }
  throw InputError("the NumPy type ", quote(description), " is not supported; save an array of numbers");
}

std::vector<int64_t> parseShape(std::string_view tuple) {
  std::vector<int64_t> shape;
  for (const std::string& part : split(tuple, ',')) {
    const std::string_view digits = trim(part);
    if (digits.empty()) continue;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), shape.emplace_back()).ec !=
        std::errc()) {
      throw InputError("the .npy header has the shape ", quote(tuple));
    }
  }
  return shape;
}

Array rearrange(const Array& stored, bool fortranOrder, bool bigEndian) {
  const std::vector<int64_t>& shape = stored.shape();
  const int64_t width = byteSize(stored.type());
  std::string bytes(stored.bytes().size(), '\0');
  for (int64_t index = 0; index < stored.size(); ++index) {
    int64_t source = index;
    if (fortranOrder) {
      source = 0;
      for (int64_t axis = std::ssize(shape) - 1, rest = index; axis >= 0; rest /= shape[axis--]) {
        source = source * shape[axis] + rest % shape[axis];
      }
    }
    char* element = bytes.data() + index * width;
    std::copy_n(stored.bytes().data() + source * width, width, element);
    if (bigEndian) std::reverse(element, element + width);
  }
  return {stored.type(), shape, Buffer(std::move(bytes))};
}

}  // namespace

bool isNpy(const Buffer& file) { return file.view().starts_with(magic); }

Array decodeNpy(const Buffer& file) {
  if (!isNpy(file) || file.size() < 12) throw InputError("it is not a .npy file; write it with numpy.save");
  const ElementType lengthType = file.data()[magic.size()] == 1 ? ElementType::Uint16 : ElementType::Uint32;
  const size_t headerStart = 8 + byteSize(lengthType);
  const Buffer header = file.slice(headerStart, loadScalar(lengthType, file.data() + 8, 0).integer());
  const size_t dataStart = headerStart + header.size();

  const std::string_view description = field(header.view(), "descr", "'\"", "'\"");
  const Array stored(parseType(description), parseShape(field(header.view(), "shape", "(", ")")),
                     file.slice(dataStart, file.size() - dataStart));
  const bool fortranOrder = field(header.view(), "fortran_order", ":", ",}") == "True";
  const bool bigEndian = description.starts_with('>');
  return fortranOrder || bigEndian ? rearrange(stored, fortranOrder, bigEndian) : stored;
}

std::string encodeNpy(const Array& array) {
  if (array.type() >= ElementType::Bfloat16) {
    throw UsageError("NumPy has no ", array.type(), "; give the inputs as .pb files to get .pb outputs");
  }
  std::string header = concat("{'descr': '", byteSize(array.type()) == 1 ? '|' : '<', typeCode(array.type()),
                              "', 'fortran_order': False, 'shape': (", join(array.shape()),
                              array.shape().size() == 1 ? "," : "", "), }");
  header.append(63 - (10 + header.size()) % 64, ' ') += '\n';
  return concat(magic, '\1', '\0', static_cast<char>(header.size() % 256),
                static_cast<char>(header.size() / 256), header, array.bytes().view());
}

}  // namespace kiln
