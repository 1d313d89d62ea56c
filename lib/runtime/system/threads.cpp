#include "lib/runtime/system/system.h"

#ifdef __linux__
#include <dirent.h>
#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include "kiln/support/text.h"
#endif

namespace kiln::runtime {

#ifdef __linux__

static std::vector<int> listThreads() {
  std::vector<int> threads;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc/self/task"), closedir);
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    if (const auto number = parseInteger(entry->d_name)) threads.push_back(static_cast<int>(*number));
  }
  return threads;
}

static std::string readThreadFile(int thread, const char* name) {
  std::array<char, 80> line{};
  const std::unique_ptr<FILE, int (*)(FILE*)> file(
      std::fopen(concat("/proc/self/task/", thread, '/', name).c_str(), "re"), std::fclose);
  return file && std::fgets(line.data(), line.size(), file.get()) ? std::string(trim(line.data())) : "";
}

std::string nameOfThread(int thread) { return readThreadFile(thread, "comm"); }

ThreadTimes timesOf(const std::vector<int>& threads) {
  constexpr double nanosecond = 1e-9;
  ThreadTimes times;
  for (const int thread : threads) {
    const std::string line = readThreadFile(thread, "schedstat");
    char* rest = nullptr;
    times.running += nanosecond * std::strtod(line.c_str(), &rest);
    times.waiting += nanosecond * std::strtod(rest, nullptr);
  }
  return times;
}

// A new thread inherits the name of the one that starts it.
std::vector<int> threadsStartedBy(const std::function<void()>& start, const std::string& name,
                                  const std::string& prefix) {
  const std::vector<int> before = listThreads();
  std::array<char, 16> ownName{};
  prctl(PR_GET_NAME, ownName.data());
  prctl(PR_SET_NAME, name.c_str());
  start();
  prctl(PR_SET_NAME, ownName.data());
  std::vector<int> threads = listThreads();
  std::erase_if(threads, [&](int thread) {
    if (std::ranges::count(before, thread) > 0) return true;
    const std::string found = nameOfThread(thread);
    return found != name && !found.starts_with(prefix);
  });
  return threads;
}

void keepApart(const std::vector<int>& threads, int model) {
  cpu_set_t allowed;
  if (sched_getaffinity(model, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < std::ssize(threads))
    return;
  std::vector<cpu_set_t> shares(threads.size());
  for (size_t processor = 0, turn = 0; processor < CPU_SETSIZE; ++processor) {
    if (!CPU_ISSET(processor, &allowed)) continue;
    cpu_set_t& share = shares[turn++ % shares.size()];
    CPU_SET(processor, &share);
  }
  for (size_t i = 0; i < threads.size(); ++i) sched_setaffinity(threads[i], sizeof(cpu_set_t), &shares[i]);
}

#else

std::vector<int> threadsStartedBy(const std::function<void()>& start, const std::string&,
                                  const std::string&) {
  start();
  return {};
}
std::string nameOfThread(int) { return {}; }
void keepApart(const std::vector<int>&, int) {}
ThreadTimes timesOf(const std::vector<int>&) { return {}; }

#endif

}  // namespace kiln::runtime
