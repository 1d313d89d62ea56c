#include "tools/kiln/commands/commands.h"

int main(int count, char** words) { return kiln::tool::runCommandLine(count, words); }
