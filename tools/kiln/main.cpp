#include "tools/kiln/commands.h"

int main(int count, char** words) { return kiln::tool::runCommandLine(count, words); }
