#include "kiln/support/parallel.h"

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

void forEachInParallel(size_t count, const std::function<void(size_t)>& task) {
  if (count == 1) {
    task(0);
    return;
  }
  TaskQueue queue;
  for (size_t number = 0; number < count; ++number) queue.add([&task, number] { task(number); });
  queue.finish();
}

}  // namespace kiln
