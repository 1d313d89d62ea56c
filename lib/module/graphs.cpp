#include "lib/module/graphs.h"

#include <algorithm>

#include "kiln/support/array.h"
#include "lib/module/description.h"
#include "lib/support/error_context.h"
#include "lib/support/numbers.h"

namespace kiln::module {
namespace {

template <typename Number>
std::optional<Number> parseSigned(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  return numberIn<Number>(text);
}

/// Returns nullopt unless the text is a number that the type holds.
std::optional<Scalar> parseScalar(const std::string& text, ElementType type) {
  if (isReal(type)) {
    const auto number = parseSigned<double>(text);
    return number ? std::optional(Scalar::ofReal(*number)) : std::nullopt;
  }
  if (type == ElementType::Bool && (lowerCase(text) == "true" || lowerCase(text) == "false"))
    return Scalar::ofInteger(lowerCase(text) == "true" ? 1 : 0);
  const std::optional<int64_t> integer = type == ElementType::Uint64
                                             ? std::optional<int64_t>(parseSigned<uint64_t>(text))
                                             : parseSigned<int64_t>(text);
  if (!integer || narrowScalar(type, Scalar::ofInteger(*integer)).integer() != *integer) return std::nullopt;
  return Scalar::ofInteger(*integer);
}

/// Returns false at the first word that is not a number of the type.
bool appendConstant(const Setting& setting, ElementType type, std::string& bytes) {
  if (setting.kind == Setting::Kind::List)
    return std::ranges::all_of(setting.items,
                               [&](const Setting& item) { return appendConstant(item, type, bytes); });
  const auto scalar = parseScalar(wordOf(setting), type);
  if (!scalar) return false;
  bytes.resize(bytes.size() + byteSize(type));
  storeScalar(type, bytes.data(), std::ssize(bytes) / byteSize(type) - 1, *scalar);
  return true;
}

class GraphParser {
 public:
  GraphParser(const std::string& name, const Setting& setting, const Bundle& bundle)
      : bundle_(bundle),
        callees_(bundle.signatures()),
        graph_{{FunctionKind::Graph, name, parseDeclarations(setting, "parameters"),
                parseDeclarations(setting, "returns")},
               parseDeclarations(setting, "locals")},
        scope_(graph_.signature, setting) {
    for (const Parameter& parameter : graph_.signature.parameters)
      variables_.emplace(parameter.name, &parameter);
    for (auto* list : {&graph_.signature.results, &graph_.locals}) {
      for (Parameter& local : *list) {
        local.passing = Passing::Ndarray;
        for (const Expr& dimension : local.shape) scope_.check(dimension, setting);
        if (!variables_.emplace(local.name, &local).second)
          throw errorAt(setting, quote(local.name), " is declared twice");
      }
    }
    graph_.calls = parseCalls(setting, 0);
  }

  ComputeGraph take() { return std::move(graph_); }

 private:
  std::vector<GraphCall> parseCalls(const Setting& owner, int depth) {
    const Setting* list = find(owner, "calls");
    if (!list) throw errorAt(owner, "'calls' is missing");
    if (depth > deepestCall) throw errorAt(owner, "repeats may nest at most ", deepestCall, " deep");
    std::vector<GraphCall> calls;
    for (const Setting& item : itemsOf(*list)) {
      if (find(item, "repeat") && item.keys.size() > 1) {
        allowKeys(item, {"repeat", "calls"});
        calls.push_back({.repeat = scope_.check(parseSize(*find(item, "repeat")), item),
                         .body = parseCalls(item, depth + 1)});
      } else if (item.keys.size() == 1) {
        calls.push_back(parseCall(item.keys[0], item.items[0]));
      } else if (item.kind == Setting::Kind::Word) {
        calls.push_back(parseCall(wordOf(item), {.line = item.line}));
      } else {
        throw errorAt(item,
                      "write a call like 'name: [a, b]' or 'name: {x: a}', or give 'repeat' and 'calls'");
      }
    }
    return calls;
  }

  const Signature& calleeNamed(const std::string& name) const {
    Strings names;
    for (const Signature& callee : callees_) {
      if (callee.name == name || callee.name == canonicalName(name)) return callee;
      names.push_back(callee.name);
    }
    throw InputError("there is no such model, kernel or earlier graph. ", suggestName(name, names));
  }

  GraphCall parseCall(const std::string& name, const Setting& given) const {
    const std::vector<Setting> arguments = given.kind == Setting::Kind::Map ? given.items : itemsOf(given);
    std::vector<std::optional<std::string>> names(given.keys.begin(), given.keys.end());
    names.resize(arguments.size());
    try {
      const Signature& callee = calleeNamed(name);
      GraphCall call{callee.name};
      for (const std::optional<size_t>& source : callee.arrange(names))
        call.operands.push_back(source ? parseOperand(arguments[*source], callee, call.operands.size())
                                       : CallOperand());
      return call;
    } catch (const Error& error) {
      throw errorAt(given, "calling ", quote(name), ": ", error.what());
    }
  }

  CallOperand parseOperand(const Setting& given, const Signature& callee, size_t position) const {
    if (variables_.contains(given.word)) {
      callee.checkArgument(position, *variables_.at(given.word));
      return {CallOperand::Kind::Variable, given.word};
    }
    Strings names;
    for (const auto& [name, variable] : variables_) names.push_back(name);
    for (const Field& field : bundle_.fields) {
      names.push_back(field.name);
      if (field.name != given.word) continue;
      if (!field.refusal.empty())
        throw InputError("the field ", quote(field.name), " cannot be reached: ", field.refusal);
      callee.checkArgument(position, {field.name, field.type, toShape(field.shape)});
      return {CallOperand::Kind::Field, given.word};
    }
    const Parameter& wanted = callee[position];
    CallOperand constant{CallOperand::Kind::Constant};
    if (wanted.passing != Passing::Ndarray && appendConstant(given, wanted.type, constant.text) &&
        product(wanted.shape) * byteSize(wanted.type) == std::ssize(constant.text)) {
      return constant;
    }
    if (isIdentifier(given.word))
      throw InputError("there is no parameter, local or field ", quote(given.word), ". ",
                       suggestName(given.word, names));
    throw InputError(callee.describe(position), " must be ",
                     wanted.passing == Passing::Ndarray ? "an ndarray of " : "", wanted.type, wanted.shape,
                     ", and not ", given.word.empty() ? "this list" : quote(given.word));
  }

  const Bundle& bundle_;
  std::vector<Signature> callees_;
  ComputeGraph graph_;
  SizeScope scope_;
  std::map<std::string, const Parameter*> variables_;
};

}  // namespace

ComputeGraph parseGraph(const std::string& name, const Setting& setting, const Bundle& bundle) {
  return withContext("the graph " + quote(name), [&] {
    allowKeys(setting, {"parameters", "locals", "returns", "calls"});
    return GraphParser(name, setting, bundle).take();
  });
}

}  // namespace kiln::module
