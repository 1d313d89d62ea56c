#include "lib/shader/passes/passes.h"

namespace kiln::shader {

void lowerShader(Shader& shader, const Target& target, const LoweringChoices& choices) {
  workAroundLavapipe(shader, target);
  vectoriseAccesses(shader, target);
  lowerStorage(shader, target);
  lowerIndices(shader, target, choices.growingSizes);
  splitBindings(shader, target);
  enforceFloatContract(shader, target);
  lowerSmallTypes(shader, target);
  spreadNibbles(shader, target);
  if (!target.allows("shaderInt64") && !choices.keepsInt64) pairWords(shader, target);
  lowerMaths(shader, target);
  removeNeedlessBarriers(shader);
}

}  // namespace kiln::shader
