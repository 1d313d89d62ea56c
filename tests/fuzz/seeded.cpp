// kiln_fuzz COUNT FOLDER runs each file of the folder, and COUNT seeded mutations of it. It prints how many
// were taken and refused. The input in hand is kept as FOLDER.last, for when it does not get that far.
#include <filesystem>
#include <fstream>
#include <iostream>
#include <set>

#include "kiln/support/buffer.h"
#include "targets.h"

namespace {

void mutate(std::string& bytes, std::minstd_rand& random) {
  if (fuzz::targetName() == "importer" && random() % 4 != 0 && fuzz::mutateModel(bytes, random)) return;
  const size_t place = random() % (bytes.size() + 1);
  const size_t length = random() % 8 + 1;
  const size_t digit = bytes.find_first_of("0123456789", place);
  switch (random() % 5) {
    case 0: bytes.erase(place, length); break;
    case 1: bytes.insert(place, bytes.substr(random() % (bytes.size() + 1), length)); break;
    case 2: bytes.replace(place, 1, 1, static_cast<char>(random())); break;
    case 3:
      bytes.replace(std::min(digit, bytes.size()), 1, random() % 2 == 0 ? "-1" : "9223372036854775807");
      break;
    default: bytes.replace(std::min(digit, bytes.size()), 1, std::to_string(random() % 10));
  }
}

}  // namespace

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape): that is how a finding is shown
  if (count != 3) return 2;
  const std::string folder = words[2];
  const std::set<std::filesystem::path> paths{std::filesystem::directory_iterator(folder), {}};
  int taken = 0;
  int refused = 0;
  for (const std::filesystem::path& path : paths) {
    const std::string seed(kiln::Buffer::ofFile(path).view());
    for (int turn = 0; turn <= std::stoi(words[1]); ++turn) {
      std::minstd_rand random(std::hash<std::string>()(path.filename()) + turn);
      std::string bytes = seed;
      for (int change = 0; change < (turn == 0 ? 0 : 1 + turn % 3); ++change) mutate(bytes, random);
      std::filesystem::remove(folder + ".last");
      std::ofstream(folder + ".last", std::ios::binary) << bytes;
      ++(fuzz::runTarget(bytes) ? taken : refused);
    }
  }
  std::cout << taken << ' ' << refused << '\n';
}
