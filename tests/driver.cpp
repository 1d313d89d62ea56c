// Runs kiln command lines in one process, which spares each test the start-up of shaderc and of the driver.
// A request is a line of NUL-separated words: the files for standard output and error, then the command line.
// The reply is the exit code.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>

#include "kiln/support/text.h"
#include "tools/kiln/options/command_line.h"

namespace {

void redirect(int stream, const std::string& path) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
  dup2(file, stream);
  close(file);
}

}  // namespace

int main() {
  const int replies = dup(STDOUT_FILENO);
  for (std::string request; std::getline(std::cin, request);) {
    const std::vector<std::string> words = kiln::split(request, '\0');
    redirect(STDOUT_FILENO, words[0]);
    redirect(STDERR_FILENO, words[1]);
    std::vector<const char*> commandLine{"kiln"};
    for (size_t i = 2; i < words.size(); ++i) commandLine.push_back(words[i].c_str());
    const int code = kiln::tool::runCommandLine(static_cast<int>(commandLine.size()), commandLine.data());
    if (std::fflush(nullptr) != 0) return 1;
    dprintf(replies, "%d\n", code);
  }
}
