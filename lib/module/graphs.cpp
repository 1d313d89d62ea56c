#include "lib/module/graphs.h"

#include <algorithm>

#include "lib/module/constants.h"
#include "lib/support/error_context.h"

namespace kiln::module {
namespace {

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
        if (!variables_.emplace(local.name, &local).second)
          throw errorAt(setting, quote(local.name), " is declared twice");
      }
    }
    graph_.calls = parseCalls(setting, 0);
    for (auto* list : {&graph_.signature.results, &graph_.locals}) {
      for (Parameter& local : *list) checkShape(local, setting);
    }
  }

  ComputeGraph take() { return std::move(graph_); }

 private:
  /// A dimension that no parameter sets is left to the model or the graph that writes the variable.
  void checkShape(Parameter& local, const Setting& place) {
    for (Expr& dimension : local.shape) {
      const Atom* size = dimension.asAtom();
      const bool isOpen = size && size->kind == Atom::Kind::Size && written_.contains(local.name) &&
                          std::ranges::count(scope_.names(), size->name) == 0 &&
                          std::ranges::count(graph_.signature.parameters, size->name, &Parameter::name) == 0;
      dimension = isOpen ? Expr::size(lateMark + size->name) : scope_.check(dimension, place);
    }
  }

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

  GraphCall parseCall(const std::string& name, const Setting& given) {
    const std::vector<Setting> arguments = given.kind == Setting::Kind::Map ? given.items : itemsOf(given);
    std::vector<std::optional<std::string>> names(given.keys.begin(), given.keys.end());
    names.resize(arguments.size());
    try {
      const Signature& callee = calleeNamed(name);
      GraphCall call{callee.name};
      for (const std::optional<size_t>& source : callee.arrange(names))
        call.operands.push_back(source ? parseOperand(arguments[*source], callee, call.operands.size())
                                       : CallOperand());
      for (size_t i = callee.parameters.size(); i < callee.size() && callee.kind != FunctionKind::Kernel; ++i)
        written_.insert(call.operands[i].text);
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
    if (const auto bytes = wanted.passing == Passing::Ndarray ? std::nullopt : parseConstant(given, wanted))
      return {CallOperand::Kind::Constant, *bytes};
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
  std::set<std::string> written_;  ///< the variables that receive a result of a model or a graph
};

}  // namespace

ComputeGraph parseGraph(const std::string& name, const Setting& setting, const Bundle& bundle) {
  return withContext("the graph " + quote(name), [&] {
    allowKeys(setting, {"parameters", "locals", "returns", "calls"});
    return GraphParser(name, setting, bundle).take();
  });
}

}  // namespace kiln::module
