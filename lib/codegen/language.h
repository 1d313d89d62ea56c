#pragma once

namespace kiln {

/// The name of the language that kernels are printed in, in lower case.
const char* shaderLanguage();

}  // namespace kiln
