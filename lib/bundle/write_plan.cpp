#include "lib/bundle/write_plan.h"

#include "kiln/support/error.h"
#include "lib/bundle/manifest.h"

namespace kiln::manifest {
namespace {

using Json = nlohmann::ordered_json;

class Encoder {
 public:
  explicit Encoder(bool hasTable) : hasTable_(hasTable) {}

  Json encode(const Expr& expr) {
    if (expr.isConstant()) return expr.constant();
    const auto unwrap = [](const Json& call) { return call.size() == 2 ? call[1] : call; };
    Json sum = Json::array({"+"});
    for (const Term& term : expr.terms()) {
      Json product = Json::array({"*"});
      if (term.coefficient != 1) product.push_back(term.coefficient);
      for (const AtomPointer& atom : term.factors) product.push_back(encode(*atom));
      sum.push_back(unwrap(product));
    }
    if (expr.constant() != 0) sum.push_back(expr.constant());
    return unwrap(sum);
  }

  Json encode(const Plan& plan) {
    // These are in the order of the model's layers, so encoding them first keeps the recursion shallow.
    Json requirements = encodeAll(plan.requirements);
    Json tensorBytes = encodeAll(plan.tensorBytes);
    Json json{{"name", plan.name},
              {"inputs", encodeAll(plan.inputs)},
              {"outputs", encodeAll(plan.outputs)},
              {"states", encodeAll(plan.states)},
              {"requirements", std::move(requirements)},
              {"tensor_bytes", std::move(tensorBytes)},
              {"steps", encodeAll(plan.steps)}};
    if (!table_.empty()) json["named_sizes"] = table_;
    return json;
  }

 private:
  template <typename List>
  Json encodeAll(const List& items, Json list = Json::array()) {
    for (const auto& item : items) list.push_back(encode(item));
    return list;
  }

  /// Refers to the size's entry in the table, adding it after the sizes that it uses if it is new.
  Json reference(const Atom& atom, const std::function<Json()>& define) {
    if (!places_.contains(atom.hash)) {
      Json definition = define();
      places_[atom.hash] = table_.size();
      table_.push_back(std::move(definition));
    }
    return Json::array({namedSize, places_[atom.hash]});
  }

  Json encode(const Atom& atom) {
    if (atom.kind == Atom::Kind::Size) return atom.name;
    if (atom.kind == Atom::Kind::Named) {
      const auto define = [&] { return encode(atom.operands[0]); };
      return hasTable_ ? reference(atom, define) : define();
    }
    // A float operation always goes in the table, because a table raises the format version to 4.
    if (atom.kind == Atom::Kind::Float)
      return reference(atom, [&] { return encodeAll(atom.operands, Json::array({atom.name})); });
    for (const auto& [kind, name] : operations) {
      if (kind == atom.kind) return encodeAll(atom.operands, Json::array({name}));
    }
    throw InternalError("the index ", quote(atom.name), " has leaked into the plan");
  }

  Json encode(const BufferRange& range) {
    return {{range.isWeight ? "weight" : "tensor", range.index},
            {"offset", encode(range.offset)},
            {"bytes", encode(range.bytes)}};
  }

  Json encode(const Step& step) {
    Json json{{"kind", stepKinds.at(static_cast<size_t>(step.kind))}, {"label", step.label}};
    if (step.kind == Step::Kind::Dispatch) json["kernel"] = step.kernel;
    if (!step.reads.empty()) json["reads"] = encodeAll(step.reads);
    if (!step.writes.empty()) json["writes"] = encodeAll(step.writes);
    if (!step.names.empty()) json["names"] = step.names;
    if (!step.sizes.empty()) json["sizes"] = encodeAll(step.sizes);
    if (!step.table.empty()) json["table"] = encodeAll(step.table);
    if (step.kind == Step::Kind::Dispatch) json["grid"] = encodeAll(step.grid);
    if (step.kind == Step::Kind::Jump) json["target"] = step.target;
    if (step.operations != 0) json["operations"] = encode(step.operations);
    if (step.traffic != 0) json["traffic"] = encode(step.traffic);
    return json;
  }

  Json encode(const State& state) {
    return {{"name", state.name},
            {"type", toString(state.type)},
            {"shape", encodeAll(state.shape)},
            {"next_shape", encodeAll(state.nextShape)},
            {"tensor", state.tensor},
            {"axis", state.axis},
            {"is_kept", state.isKept}};
  }

  Json encode(const Port& port) {
    Json json{{"name", port.name},
              {"type", toString(port.type)},
              {"shape", encodeAll(port.shape)},
              {"tensor", port.tensor}};
    if (port.defaultWeight) json["default"] = {{"weight", *port.defaultWeight}, {"shape", port.defaultShape}};
    if (port.rank) json["rank"] = encode(*port.rank);
    return json;
  }

  Json encode(const Requirement& requirement) {
    return {{"non_negative", encode(requirement.nonNegative)}, {"message", requirement.message}};
  }

  bool hasTable_;
  Json table_ = Json::array();
  std::map<uint64_t, size_t> places_;  ///< by the hash of an atom
};

}  // namespace

Json encodePlan(const Plan& plan) { return Encoder(true).encode(plan); }
Json encodeExpr(const Expr& expr) { return Encoder(false).encode(expr); }

}  // namespace kiln::manifest
