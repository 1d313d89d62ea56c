#include "lib/module/preamble.h"

#include <algorithm>

#include "kiln/support/array.h"
#include "kiln/support/error.h"

namespace kiln::module {
namespace {

std::string storedType(ElementType type) {
  return type == ElementType::Bool ? "uint8_t" : glslScalarType(type);
}

std::string declareValue(const Parameter& value) {
  const std::vector<int64_t> shape = evaluate(value.shape);
  const std::string scalar = glslScalarType(value.type);
  const std::string type = shape.empty() ? scalar
                           : shape.size() == 2
                               ? concat("mat", shape[1], 'x', shape[0])
                               : concat(scalar == "float" ? "" : scalar.substr(0, 1), "vec", shape[0]);
  return concat(' ', type, ' ', value.name, ';');
}

std::string declareBlock(int64_t binding, const std::string& kind, const std::string& members) {
  if (members.empty()) return "";
  return concat("layout(binding = ", binding, kind == "uniform" ? ", std140) " : ", std430) ", kind,
                " kiln_block", binding, " {", members, " };\n");
}

}  // namespace

std::string glslScalarType(ElementType type) {
  using enum ElementType;
  static const std::map<ElementType, std::string> names{
      {Float32, "float"}, {Float64, "double"}, {Int32, "int"}, {Uint32, "uint"}, {Bool, "bool"}};
  if (names.contains(type)) return names.at(type);
  if (type != Float16 && (isReal(type) || bitSize(type) < 8)) throw InputError("GLSL has no type for ", type);
  return toString(type) + "_t";
}

std::string Preamble::threadsName(size_t axis) { return concat("kiln_threads", axis); }

int64_t Preamble::fieldsBinding() const {
  return std::ranges::count(signature.parameters, Passing::Ndarray, &Parameter::passing);
}

std::vector<std::string> Preamble::names() const {
  std::vector<std::string> all;
  for (size_t position = 0; position < signature.size(); ++position) all.push_back(signature[position].name);
  for (const auto& [name, size] : sizes) all.push_back(name);
  for (const Field& field : fields) all.push_back(field.name);
  return all;
}

std::string Preamble::around(const std::string& source) const {
  const size_t rank = workgroupSize.size();
  std::string text = "#version 460\n#extension GL_EXT_shader_explicit_arithmetic_types : require\n";
  std::vector<std::string> bounds;
  for (size_t axis = 0; axis < rank; ++axis) {
    text += concat("layout(local_size_", "xyz"[axis], " = ", workgroupSize[axis], ") in;\n");
    bounds.push_back(concat("uint(index", rank == 1 ? "" : concat('[', axis, ']'), ") < uint(max(",
                            threadsName(axis), ", 0))"));
  }
  std::string uniforms;
  int64_t binding = 0;
  for (const Parameter& parameter : signature.parameters) {
    if (parameter.passing == Passing::Value) {
      uniforms += declareValue(parameter);
    } else {
      text += declareBlock(binding++, "buffer",
                           concat(' ', storedType(parameter.type), ' ', parameter.name, "[];"));
    }
  }
  for (const auto& [name, size] : sizes) uniforms += concat(" int ", name, ';');
  std::string root;
  for (const Field& field : fields) {
    root += concat(" layout(offset = ", field.offset, ") ", storedType(field.type), ' ', field.name,
                   field.shape.empty() ? "" : concat('[', countElements(field.shape), ']'), ';');
  }
  std::string results;
  for (const Parameter& result : signature.results) results += declareValue(result);

  const std::string indexType = rank == 1 ? "int" : concat("ivec", rank);
  // One axis of threads is folded into two of workgroups when it is long.
  const std::string position =
      rank == 1 ? "gl_WorkGroupID.y * gl_NumWorkGroups.x * gl_WorkGroupSize.x + gl_GlobalInvocationID.x"
                : "gl_GlobalInvocationID";
  return concat(text, declareBlock(fieldsBinding(), "buffer", root),
                declareBlock(resultsBinding(), "buffer", results),
                declareBlock(resultsBinding() + 1, "uniform", uniforms), indexType, " index;\n",
                "void kiln_main();\nvoid main() {\n  index = ", indexType, '(', position, ");\n  ",
                hasThreads ? concat("if (", join(bounds, " && "), ") ") : "", "kiln_main();\n}\n",
                "#define main kiln_main\n#line 1\n", source, '\n');
}

}  // namespace kiln::module
