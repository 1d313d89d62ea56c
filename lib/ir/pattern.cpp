#include "kiln/ir/pattern.h"

#include <algorithm>
#include <cmath>

namespace kiln {

bool Match::matches(Tensor* tensor, const Form& form) {
  const size_t absorbedCount = absorbed_.size();
  const size_t boundCount = bound_.size();
  if (tensor && form(*this, tensor)) return true;
  absorbed_.resize(absorbedCount);
  for (; bound_.size() > boundCount; bound_.pop_back()) *bound_.back() = nullptr;
  return false;
}

Op* Match::absorb(Tensor* tensor, const std::string& type) {
  Op* producer = tensor ? tensor->producer() : nullptr;
  if (!producer || producer->type() != type || producer->output() != tensor) return nullptr;
  if (producer != &root_) absorbed_.push_back(producer);
  return producer;
}

bool Match::bind(Tensor*& slot, Tensor* tensor) {
  if (slot) return slot == tensor;
  slot = tensor;
  bound_.push_back(&slot);
  return true;
}

bool Match::isSelfContained() const {
  const auto isInside = [&](const Op* op) { return op == &root_ || std::ranges::count(absorbed_, op) > 0; };
  return std::ranges::all_of(absorbed_, [&](const Op* op) {
    return std::ranges::all_of(op->outputs(), [&](const Tensor* result) {
      return !result->isOutput() && std::ranges::all_of(result->consumers(), isInside);
    });
  });
}

bool Match::replace(const Tensors& replacements) {
  if (!isSelfContained() || replacements.size() > root_.outputs().size()) return false;
  for (size_t i = 0; i < root_.outputs().size(); ++i) {
    const Tensor* old = root_.output(i);
    if (i >= replacements.size()) {
      if (old->isUsed()) return false;
      continue;
    }
    const Tensor* fresh = replacements[i];
    if (!fresh) throw InternalError("a replacement is null");
    if (fresh == old || fresh->type() != old->type() || fresh->shape() != old->shape()) return false;
    // Both names belong to the model's interface, so an operator has to stand between them anyway.
    if (root_.type() == "Identity" && old->isOutput() && (fresh->isInput() || fresh->isOutput()))
      return false;
  }
  for (size_t i = 0; i < replacements.size(); ++i) graph().replaceUses(root_.output(i), replacements[i]);
  graph().eraseIfUnused(&root_);
  return true;
}

namespace form {

Form any(Tensor*& slot) {
  return [&slot](Match& match, Tensor* tensor) { return match.bind(slot, tensor); };
}

Form constant(Tensor*& slot) {
  return [&slot](Match& match, Tensor* tensor) { return tensor->facts().value && match.bind(slot, tensor); };
}

Form number(double value) {
  return [value](Match&, Tensor* tensor) {
    const auto actual = scalarValue(tensor);
    const double wanted =
        isReal(tensor->type()) ? narrowScalar(tensor->type(), Scalar::ofReal(value)).real() : value;
    // Nobody rounds 1 or 0.5 when writing it, so a number that is only near one is meant to differ.
    const double tolerance = std::fmod(value, 0.5) == 0 ? 0 : 1e-6;
    return actual && std::abs(*actual - wanted) <= tolerance * std::abs(wanted);
  };
}

Form op(const std::string& type, const std::vector<Form>& inputs) {
  const auto inOrder = [type](const std::vector<Form>& forms) -> Form {
    return [type, forms](Match& match, Tensor* tensor) {
      const Op* producer = match.absorb(tensor, type);
      for (size_t i = 0; producer && i < forms.size(); ++i) {
        if (!match.matches(producer->input(i), forms[i])) return false;
      }
      return producer != nullptr;
    };
  };
  const bool commutes = (type == "Add" || type == "Mul") && inputs.size() == 2;
  return commutes ? either(inOrder(inputs), inOrder({inputs[1], inputs[0]})) : inOrder(inputs);
}

Form named(Tensor*& slot, const Form& inner) {
  return [&slot, inner](Match& match, Tensor* tensor) {
    return match.matches(tensor, inner) && match.bind(slot, tensor);
  };
}

Form either(const Form& first, const Form& second) {
  // Shared, because forms are copied as they nest.
  const auto forms = std::make_shared<const std::pair<Form, Form>>(first, second);
  return [forms](Match& match, Tensor* tensor) {
    return match.matches(tensor, forms->first) || match.matches(tensor, forms->second);
  };
}

}  // namespace form
}  // namespace kiln
