#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

std::unordered_map<std::string, uint32_t> propertyBits;
std::unordered_map<std::string, WeightUses (*)(const Op&)> weightRules;

}  // namespace

void registerProperties(const Strings& types, std::initializer_list<Property> properties) {
  for (const std::string& type : types) {
    for (const Property property : properties) propertyBits[type] |= 1U << property;
  }
}

bool hasProperty(const Op& op, Property property) {
  return propertyBits.contains(op.type()) && (propertyBits.at(op.type()) >> property & 1U) != 0;
}

void registerWeights(const Strings& types, WeightUses (*candidates)(const Op&)) {
  for (const std::string& type : types) weightRules[type] = candidates;
}

WeightUses quantisedWeightUsesOf(const Op& op) {
  WeightUses uses = weightRules.contains(op.type()) ? weightRules.at(op.type())(op) : WeightUses();
  std::erase_if(uses, [&](const WeightUse& use) {
    const Op* source = op.input(use.input)->producer();
    return !source || source->type() != "DequantizeLinear" || source->output()->rank() < 2 ||
           !source->input(0)->isWeight() || !source->input(1)->isWeight();
  });
  return uses;
}

WeightUses weightUsesOf(const Op& op) {
  WeightUses uses = weightRules.contains(op.type()) ? weightRules.at(op.type())(op) : WeightUses();
  std::erase_if(uses, [&](const WeightUse& use) {
    const Tensor& weight = *op.input(use.input);
    return !weight.isWeight() || !isReal(weight.type()) || byteSize(weight.type()) == 1 || weight.rank() < 2;
  });
  return uses;
}

}  // namespace kiln::ops
