#include "tools/kiln/options/command_line.h"

int main(int count, char** words) { return kiln::tool::runCommandLine(count, words); }
