#include "lib/codegen/language.h"

const char* kiln::shaderLanguage() { return "glsl"; }
