#include "kiln/support/parallel.h"

#include <atomic>
#include <thread>
#include <utility>

namespace kiln {

TaskQueue::~TaskQueue() {
  {
    const std::scoped_lock lock(mutex_);
    waiting_.clear();
  }
  workers_.clear();
}

void TaskQueue::add(std::function<void()> task) {
  static const size_t coreCount = std::thread::hardware_concurrency();
  const std::scoped_lock lock(mutex_);
  outcomes_.push_back(waiting_.emplace_back(std::move(task)).get_future());
  if (workerCount_ + 1 >= coreCount) return;
  ++workerCount_;
  // With the default policy, a worker for which the system has no thread is deferred and finds nothing to do.
  workers_.push_back(std::async([this] { work(false); }));
}

void TaskQueue::work(bool isOwner) {
  std::unique_lock lock(mutex_);
  while (!waiting_.empty()) {
    std::packaged_task<void()> task = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
  if (!isOwner) --workerCount_;
}

void TaskQueue::finish() {
  work(true);
  for (std::future<void>& worker : std::exchange(workers_, {})) worker.get();
  for (std::future<void>& outcome : std::exchange(outcomes_, {})) outcome.get();
}

// This does without TaskQueue, whose futures would make the runtime's library a twentieth larger.
void forEachInParallel(size_t count, const std::function<void(size_t)>& task) {
  std::atomic<size_t> next = 0;
  std::vector<std::exception_ptr> errors(count);
  const auto work = [&] {
    for (size_t number = next++; number < count; number = next++) {
      try {
        task(number);
      } catch (...) {
        errors[number] = std::current_exception();
      }
    }
  };
  static const size_t coreCount = std::thread::hardware_concurrency();
  std::vector<std::thread> helpers;
  try {
    while (helpers.size() + 1 < std::min(count, coreCount)) helpers.emplace_back(work);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads do the same work
  }
  work();
  for (std::thread& helper : helpers) helper.join();
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace kiln
