#include "lib/module/taichi_types.h"

#include <algorithm>

#include "kiln/support/array.h"
#include "kiln/support/error.h"

namespace kiln::module::taichi {
namespace {

enum class TypeKind : uint8_t { Primitive, Pointer, Tensor, Struct, ArgumentPack };
enum class ArgumentKind : uint8_t { Scalar, Ndarray, Texture, WritableTexture };

constexpr int64_t largestBlock = 16384;

TypeKind kindOf(const Json& type) { return static_cast<TypeKind>(type.at("type_kind").get<uint8_t>()); }
const Json& membersOf(const Json& type) { return type.at("content").at("elements_"); }
int64_t offsetOf(const Json& member) { return member.at("offset").get<uint16_t>(); }

ElementType primitiveOf(const Json& type) {
  if (kindOf(type) == TypeKind::ArgumentPack) throw InputError("it takes an argument pack");
  if (kindOf(type) != TypeKind::Primitive) throw InputError("it uses a quantised type or a pointer");
  return elementTypeOf(type.at("content").at("type"));
}

/// A vector or a matrix argument is a structure of scalars, named "v_0" or "m_0_0". Returns its shape.
std::optional<std::vector<int64_t>> matrixShape(const std::string& name, const Json& members) {
  const int64_t count = std::ssize(members);
  const auto isLaidOutAs = [&](int64_t columns) {
    for (int64_t i = 0; i < count; ++i) {
      const std::string suffix = columns == 0 ? concat('_', i) : concat('_', i / columns, '_', i % columns);
      if (members[i].at("name") != name + suffix || kindOf(members[i].at("type")) != TypeKind::Primitive)
        return false;
    }
    return count > 0;
  };
  if (isLaidOutAs(0)) return {{count}};
  for (int64_t columns = 1; columns <= count; ++columns) {
    if (count % columns == 0 && isLaidOutAs(columns)) return {{count / columns, columns}};
  }
  return std::nullopt;
}

void addValues(const std::string& path, const std::string& name, const Json& type, int64_t offset,
               std::vector<Parameter>& values) {
  constexpr size_t longestPath = 1024;  // bounds the depth too
  if (path.size() > longestPath) throw InputError("a structure is nested too deeply");
  Parameter value{.name = path, .passing = Passing::Value};
  if (kindOf(type) == TypeKind::Tensor) {
    auto shape = type.at("content").at("shape_").get<std::vector<int64_t>>();
    if (shape.size() == 2 && shape[1] == 1) shape.pop_back();
    if (countElements(shape) > largestBlock) throw InputError(quote(path), " is too large");
    value.type = primitiveOf(type.at("content").at("element_"));
    value.shape = toShape(shape);
    const int64_t stride = value.type == ElementType::Bool ? 4 : byteSize(value.type);
    for (int64_t i = 0; i < countElements(shape); ++i) value.offsets.push_back(offset + i * stride);
  } else if (kindOf(type) != TypeKind::Struct) {
    value.type = primitiveOf(type);
    value.offsets = {offset};
  } else if (const auto shape = matrixShape(name, membersOf(type))) {
    value.type = primitiveOf(membersOf(type)[0].at("type"));
    value.shape = toShape(*shape);
    for (const Json& member : membersOf(type)) value.offsets.push_back(offset + offsetOf(member));
  } else {
    for (const Json& member : membersOf(type)) {
      const auto inner = member.at("name").get<std::string>();
      addValues(concat(path, '.', inner), inner, member.at("type"), offset + offsetOf(member), values);
    }
    return;
  }
  values.push_back(std::move(value));
}

void addNdarray(const std::string& name, const Json& attributes, const Json& member, Kernel& kernel) {
  const Json& parts = membersOf(member.at("type"));
  if (parts.size() > 2) throw InputError("the ndarray ", quote(name), " has a gradient");
  Parameter array{name, elementTypeOf(attributes.at("dtype"))};
  if (array.type == ElementType::Bool) throw InputError("the ndarray ", quote(name), ' ', boolComplaint);
  const Json& dimensions = membersOf(parts.at(0).at("type"));
  for (size_t axis = 0; axis < attributes.at("field_dim").get<size_t>(); ++axis) {
    array.shape.push_back(Expr::size(concat(name, '.', axis)));
    kernel.sizes[offsetOf(member) + offsetOf(parts[0]) + offsetOf(dimensions.at(axis))] = array.shape.back();
  }
  for (const Json& dimension : attributes.at("element_shape"))
    array.shape.emplace_back(dimension.get<uint16_t>());
  kernel.signature.parameters.push_back(std::move(array));
}

}  // namespace

ElementType elementTypeOf(const Json& code) {
  using enum ElementType;
  constexpr std::array types{Float16, Float32, Float64, Int8,   Int16,  Int32,
                             Int64,   Bool,    Uint8,   Uint16, Uint32, Uint64};
  if (code.get<size_t>() >= types.size())
    throw InputError("it has elements that are structures, or of no fixed type");
  return types[code.get<size_t>()];
}

KernelLayout readLayout(const std::string& name, const Json& attributes) {
  KernelLayout layout{{{FunctionKind::Kernel, name},
                       attributes.at("args_bytes_").get<int64_t>(),
                       attributes.at("rets_bytes_").get<int64_t>()},
                      {}};
  Kernel& kernel = layout.kernel;
  if (std::max(kernel.argumentBytes, kernel.resultBytes) > largestBlock)
    throw InputError("its arguments or its results take over ", largestBlock, " bytes");
  if (!attributes.at("argpack_types_").empty()) throw InputError("it takes an argument pack");
  const Json& arguments = attributes.at("args_type_");
  if (arguments.at("content").at("layout_") != "1-") throw InputError("it uses physical pointers");

  std::map<int64_t, const Json*> details;
  for (const Json& entry : attributes.at("arg_attribs_vec_"))
    details[entry.at("key").at(0).get<int64_t>()] = &entry.at("value");
  for (int64_t index = 0; index < std::ssize(membersOf(arguments)); ++index) {
    if (!details.contains(index)) throw InputError("its argument ", index, " is not described");
    const Json& detail = *details.at(index);
    const Json& member = membersOf(arguments)[index];
    const auto kind = static_cast<ArgumentKind>(detail.at("ptype").get<uint8_t>());
    auto argumentName = detail.at("name").get<std::string>();
    // Taichi puts an underscore before the name of whatever is not passed by value.
    if (kind != ArgumentKind::Scalar && argumentName.starts_with('_')) argumentName.erase(0, 1);
    if (argumentName.empty()) argumentName = concat("argument", index);
    if (kind == ArgumentKind::Texture || kind == ArgumentKind::WritableTexture)
      throw InputError("it takes the texture ", quote(argumentName));
    if (kind == ArgumentKind::Ndarray) {
      layout.ndarrays[index] = std::ssize(kernel.signature.parameters);
      addNdarray(argumentName, detail, member, kernel);
    } else {
      addValues(argumentName, argumentName, member.at("type"), offsetOf(member), kernel.signature.parameters);
    }
  }
  int64_t index = 0;
  for (const Json& member : membersOf(attributes.at("rets_type_")))
    addValues(concat("result", index++), "", member.at("type"), offsetOf(member), kernel.signature.results);
  for (Parameter& result : kernel.signature.results) result.passing = Passing::Ndarray;
  return layout;
}

}  // namespace kiln::module::taichi
