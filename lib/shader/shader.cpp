#include "lib/shader/shader.h"

#include <algorithm>

#include "backends/vulkan/printer/glsl.h"
#include "lib/expr/named_sizes.h"

namespace kiln::vulkan {

namespace {

/// The host works out what depends on sizes alone, until an unrolled loop threatens to use up the push
/// constants.
constexpr int64_t mostDerivedSizes = 12;

}  // namespace

Code both(const Code& first, const Code& second) {
  if (first.text.empty() || second.text.empty()) return first.text.empty() ? second : first;
  return {concat(first.text, " && ", second.text), first.varies || second.varies};
}

void Shader::open(const std::string& header) {
  line(header, " {");
  scopes_.emplace_back();
}

void Shader::close(const std::string& trailer) {
  scopes_.pop_back();
  line('}', trailer);
}

std::string Shader::declare(const std::string& type, const std::string& initial) {
  std::string name = concat('v', nameCount_++);
  line(type, ' ', name, " = ", initial, ';');
  return name;
}

std::string Shader::bind(const std::string& type, const std::string& text) {
  const std::string key = type + text;
  for (const auto& scope : scopes_) {
    if (const auto found = scope.find(key); found != scope.end()) return found->second;
  }
  return scopes_.back()[key] = declare(type, text);
}

Expr Shader::variable(const Code& value, const Expr& extent) {
  if (extent == 1) return 0;
  std::string name = bind("int", value.text);
  if (value.varies) varyingNames_.insert(name);
  return Expr::index(std::move(name), extent);
}

// Devices divide slowly. With m = (2^31 - 1) / d from the host, n * m / 2^31 is n / d or one less.
std::optional<std::string> Shader::quotientBySize(const Expr& dividend, const Expr& divisor) {
  if (divisor.isConstant() || divisor.hasIndex() || !dividend.hasIndex()) return std::nullopt;
  const Expr multiplier = floorDiv(INT32_MAX, max(divisor, 1));
  if (std::ssize(sizes_) >= mostDerivedSizes && std::ranges::count(sizes_, multiplier) == 0)
    return std::nullopt;
  const std::string factor = polynomial(multiplier, false);
  return bind("int", callFunction(*this, "quotientBy",
                                  {polynomial(dividend, false), polynomial(divisor, false), factor}));
}

size_t Shader::pushedCount() const {
  return spillsSizes_ ? std::min<size_t>(sizes_.size(), mostDerivedSizes) : sizes_.size();
}

std::string Shader::atom(const AtomPointer& atom) {
  using Kind = Atom::Kind;
  if (atom->kind == Kind::Index) return atom->name;
  const auto place = std::ranges::find(sizes_, Expr(atom)) - sizes_.begin();
  if (isComputedOnHost(*atom) ||
      (!atom->hasIndex && place < std::max(mostDerivedSizes, std::ssize(sizes_)))) {
    if (place == std::ssize(sizes_)) sizes_.emplace_back(atom);
    const auto pushed = static_cast<int64_t>(pushedCount());
    return place < pushed ? concat("arguments.size", place)
                          : bind("int", concat("spilledSize(", place - pushed, ')'));
  }
  const std::string left = polynomial(atom->operands[0], false);
  const std::string right = polynomial(atom->operands[1], false);
  if (atom->kind == Kind::Min || atom->kind == Kind::Max) {
    return bind("int", concat(atom->kind == Kind::Min ? "min(" : "max(", left, ", ", right, ')'));
  }
  const bool quotient = atom->kind == Kind::FloorDiv;
  if (provablyNonNegative(atom->operands[0]) && provablyNonNegative(atom->operands[1])) {
    if (const auto whole = quotientBySize(atom->operands[0], atom->operands[1]))
      return quotient ? *whole : bind("int", concat(left, " - ", *whole, " * (", right, ')'));
    return bind("int", concat("int(uint(", left, quotient ? ") / uint(" : ") % uint(", right, "))"));
  }
  return bind("int", callFunction(*this, quotient ? "floorDiv" : "floorMod", {left, right}));
}

std::string Shader::polynomial(const Expr& expr, bool wide) {
  const ElementType type = wide ? ElementType::Int64 : ElementType::Int32;
  const auto number = [&](int64_t value) { return literalText(*this, type, Scalar::ofInteger(value)); };
  const auto fold = [&](Opcode opcode, const Strings& operands) {
    std::string text = operands[0];
    for (size_t i = 1; i < operands.size(); ++i)
      text = operationText(*this, opcode, type, {text, operands[i]});
    return text;
  };
  Strings terms;
  for (const Term& term : expr.terms()) {
    Strings factors;
    for (const AtomPointer& factor : term.factors)
      factors.push_back(wide ? castText(*this, atom(factor), ElementType::Int32, type) : atom(factor));
    if (term.coefficient != 1) factors.push_back(number(term.coefficient));
    terms.push_back(fold(Opcode::Mul, factors));
  }
  if (expr.constant() != 0 || terms.empty()) terms.push_back(number(expr.constant()));
  return fold(Opcode::Add, terms);
}

bool Shader::varies(const Expr& expr) const {
  bool result = false;
  forEachVariable(expr, [&](const Atom& atom) {
    result = result || (atom.hasIndex && varyingNames_.contains(atom.name));
  });
  return result;
}

Code Shader::index(const Expr& expr) {
  const std::string text = polynomial(expr, false);
  return {expr.isConstant() || expr.asAtom() ? text : bind("int", text), varies(expr)};
}

Code Shader::wideIndex(const Expr& expr) {
  const bool isNarrow = expr.range().low >= INT32_MIN && expr.range().high <= INT32_MAX;
  const std::string text = pairsWords_ && isNarrow
                               ? castText(*this, index(expr).text, ElementType::Int32, ElementType::Int64)
                               : polynomial(expr, true);
  return {bind("int64_t", text), varies(expr)};
}

Code Shader::condition(const Indices& nonNegative) {
  Code result;
  for (Expr test : nonNegative) {
    if (provablyNonNegative(test)) continue;
    // 8n + lane >= 0 exactly when n >= 0, which is uniform.
    if (test.mentions(lane())) {
      const Expr coarse = floorDiv(test, target_.simdWidth);
      if (!coarse.mentions(lane())) test = coarse;
    }
    const Code value = index(test);
    result = both(result, {bind("bool", value.text + " >= 0"), value.varies});
  }
  return result;
}

Expr Shader::localIndex(int64_t workgroupSize) {
  if (workgroupSize_ == workgroupSize) return Expr::index("local", workgroupSize);
  if (workgroupSize_ != 0) throw InternalError("a shader has workgroups of two sizes");
  workgroupSize_ = workgroupSize;
  if (target_.isSimd()) {
    // All here, before any loop: lavapipe no longer knows that a value is a constant once it has left one.
    extension("GL_KHR_shader_subgroup_basic");
    line("int local = int(gl_SubgroupInvocationID);");
    for (int64_t lane = 1; lane < workgroupSize; ++lane) line("bool isLane", lane, " = local == ", lane, ';');
  } else {
    line("int local = int(gl_LocalInvocationID.x);");
  }
  varyingNames_.insert("local");
  return Expr::index("local", workgroupSize);
}

Expr Shader::lane() const { return Expr::index("local", target_.simdWidth); }

Expr Shader::groupIndex(const Expr& count) {
  const Expr layers = max(ceilDiv(count, target_.mostGroupsPerAxis), 1);
  grid_ = {ceilDiv(count, layers), layers, 1};
  if (layers == 1) return variable({"int(gl_WorkGroupID.x)"}, count);
  const std::string group = "int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x)";
  if (grid_[0] * layers != count) line("if (", group, " >= ", index(count).text, ") return;");
  return variable({group}, count);
}

void Shader::global(const std::string& text) {
  if (std::ranges::find(globals_, text) == globals_.end()) globals_.push_back(text);
}

std::string Shader::sharedArray(const std::string& type, int64_t length) {
  std::string name = concat("shared", nameCount_++);
  global(concat("shared ", type, ' ', name, '[', length, "];"));
  return name;
}

std::string Shader::text(const std::string& addressMembers, const std::string& blocks) const {
  std::string text = "#version 460\n";
  if (!pairsWords_) text += "#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require\n";
  for (const std::string& name : extensions_) text += concat("#extension ", name, " : require\n");
  if (pairsWords_) {
    text += "#define int64_t uvec2\n#define uint64_t uvec2\n";
    text += "uvec2 mix(uvec2 a, uvec2 b, bool c) { return c ? b : a; }\n";
  }
  text += concat("layout(local_size_x = ", workgroupSize_, ") in;\n");
  std::string members = addressMembers;
  for (size_t i = 0; i < pushedCount(); ++i) members += concat(" int size", i, ';');
  if (!members.empty())
    text += concat("layout(push_constant) uniform Arguments {", members, " } arguments;\n");
  return concat(text, blocks, join(globals_, "\n"), "\nvoid main() {\n", body_, "}\n");
}

}  // namespace kiln::vulkan
