#include "lib/plan/plan.h"

namespace kiln {

Signature Plan::signature() const {
  Signature result{FunctionKind::Model, name};
  for (const Port& port : inputs)
    result.parameters.push_back(
        {port.name, port.type, port.shape, Passing::Either, port.defaultWeight.has_value()});
  for (const Port& port : outputs) result.results.push_back({port.name, port.type, port.shape});
  return result;
}

}  // namespace kiln
