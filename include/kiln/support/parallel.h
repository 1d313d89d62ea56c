// Runs tasks on all cores. If several throw, the exception of the task added first is rethrown, so the error
// is the same with any number of threads.
#pragma once

#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <vector>

namespace kiln {

/// Runs tasks on the other cores while its one owner does something else, such as making more of them.
class TaskQueue {
 public:
  TaskQueue() = default;
  TaskQueue(const TaskQueue&) = delete;
  TaskQueue& operator=(const TaskQueue&) = delete;
  /// Drops the tasks that have not started, and waits for the rest.
  ~TaskQueue();

  void add(std::function<void()> task);
  /// Runs tasks on the calling thread too, and returns when all are done.
  void finish();

 private:
  void work(bool isOwner);

  std::mutex mutex_;
  std::deque<std::packaged_task<void()>> waiting_;
  size_t workerCount_ = 0;  ///< the other threads that will look at `waiting_` again
  std::vector<std::future<void>> outcomes_;
  std::vector<std::future<void>> workers_;
};

/// Calls `task` with each number below `count`.
void forEachInParallel(size_t count, const std::function<void(size_t)>& task);

}  // namespace kiln
