#include "lib/plan/signature.h"

#include <algorithm>
#include <set>

#include "kiln/support/error.h"

namespace kiln {
namespace {

InputError mismatch(const Signature& signature, size_t position, ElementType type, const Shape& shape,
                    const std::string& detail = "") {
  const Parameter& wanted = signature[position];
  return InputError(signature.describe(position), " is ", type, shape, ", but the ", signature.kind,
                    position < signature.parameters.size() ? " takes " : " gives ", wanted.type, wanted.shape,
                    detail);
}

const char* nounFor(const Signature& signature) {
  return signature.kind == FunctionKind::Model ? "input" : "argument";
}

size_t positionOf(const Signature& signature, const std::string& name) {
  for (size_t position = 0; position < signature.size(); ++position) {
    if (signature[position].name == name) return position;
  }
  std::vector<std::string> names;
  for (size_t position = 0; position < signature.size(); ++position)
    names.push_back(signature[position].name);
  throw UsageError("the ", signature.kind, " has no ", nounFor(signature), ' ', quote(name), ". ",
                   suggestName(name, names));
}

}  // namespace

std::string toString(FunctionKind kind) {
  return kind == FunctionKind::Model ? "model" : kind == FunctionKind::Kernel ? "kernel" : "graph";
}

bool Parameter::isOpen() const { return std::ranges::any_of(shape, mentionsLateSize); }

std::string Signature::describe(size_t position) const {
  return concat("the ", position < parameters.size() ? nounFor(*this) : "ndarray for the result", ' ',
                quote((*this)[position].name));
}

std::vector<std::optional<size_t>> Signature::arrange(
    const std::vector<std::optional<std::string>>& names) const {
  std::vector<std::optional<size_t>> sources(size());
  for (size_t i = 0; i < names.size(); ++i) {
    const size_t position = names[i] ? positionOf(*this, *names[i]) : i;
    if (position >= size()) {
      throw UsageError(names.size(), ' ', nounFor(*this), "s were given, but the ", kind, " has ",
                       parameters.size(),
                       results.empty() ? "" : concat(", and ", results.size(), " results"));
    }
    if (sources[position]) throw UsageError(describe(position), " was given twice");
    sources[position] = i;
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!sources[i] && !parameters[i].isOptional)
      throw UsageError(describe(i), " (", parameters[i].type, parameters[i].shape, ") was not given");
  }
  return sources;
}

void Signature::checkArgument(size_t position, const Parameter& argument) const {
  const Parameter& wanted = (*this)[position];
  if (wanted.passing != Passing::Either && wanted.passing != argument.passing) {
    throw InputError(
        describe(position), " must be ",
        wanted.passing == Passing::Value ? "a value, not an ndarray" : "an ndarray, not a value");
  }
  const auto mayBeEqual = [](const Expr& left, const Expr& right) {
    return !left.isConstant() || !right.isConstant() || left == right;
  };
  if (wanted.type != argument.type || !std::ranges::equal(wanted.shape, argument.shape, mayBeEqual))
    throw mismatch(*this, position, argument.type, argument.shape);
}

void Signature::takeSizes(size_t position, ElementType type, const std::vector<int64_t>& shape,
                          SizeValues& sizes) const {
  const Shape& wanted = (*this)[position].shape;
  if (type != (*this)[position].type || shape.size() != wanted.size())
    throw mismatch(*this, position, type, toShape(shape));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0 || shape[axis] > Expr::largestSize)
      throw mismatch(*this, position, type, toShape(shape));
    const Atom* size = wanted[axis].asAtom();
    if (size && size->kind == Atom::Kind::Size) sizes.emplace(size->name, shape[axis]);
    const int64_t expected = evaluate(wanted[axis], sizes);
    if (expected == shape[axis]) continue;
    const auto first = std::ranges::find_if(parameters, [&](const Parameter& other) {
      return std::ranges::count(other.shape, wanted[axis]) > 0;
    });
    throw mismatch(*this, position, type, toShape(shape),
                   wanted[axis].isConstant() ? ""
                   : first == parameters.end()
                       ? concat(", and ", wanted[axis], " is ", expected)
                       : concat(", and ", quote(first->name), " has made ", wanted[axis], ' ', expected));
  }
}

void Signature::passOn(const std::string& variable, const Signature& callee, size_t position) {
  const Parameter& use = callee[position];
  if (const auto known = std::ranges::find(parameters, variable, &Parameter::name);
      known != parameters.end()) {
    if (known->passing == Passing::Either) known->passing = use.passing;
    return callee.checkArgument(position, *known);
  }
  Shape shape = use.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis].isConstant()) shape[axis] = Expr::size(concat(variable, '.', axis));
  }
  parameters.push_back({variable, use.type, shape, use.passing});
}

std::string canonicalName(const std::string& name) {
  const size_t mark = name.find_first_of("<|");
  if (mark == std::string::npos || (name[mark] == '<' && name.back() != '>')) return name;
  const size_t end = name.size() - (name[mark] == '<' ? 1 : 0);
  std::set<std::string> settings;
  for (const std::string& part : split(name.substr(mark + 1, end - mark - 1), ',')) {
    if (trim(part).empty()) continue;
    const std::vector<std::string> sides = split(part, '=');
    if (sides.size() != 2) return name;
    const std::string value(trim(sides[1]));
    settings.insert(
        concat(trim(sides[0]), '=', value == "True" || value == "False" ? lowerCase(value) : value));
  }
  const std::string stem(trim(name.substr(0, mark)));
  return settings.empty() ? stem : concat(stem, '<', join(settings, ","), '>');
}

}  // namespace kiln
