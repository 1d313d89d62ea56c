#include <algorithm>
#include <deque>
#include <ranges>

#include "kiln/ir/pattern.h"

namespace kiln {
namespace {

std::vector<Pattern>& patternRegistry() {
  static auto* const registry = new std::vector<Pattern>;  // outlives the statics of plugins
  return *registry;
}

bool tryPattern(const Pattern& pattern, Match& match) {
  try {
    if (pattern.rewrite(match)) return true;
    for (Op* added : match.added() | std::views::reverse) {
      if (std::ranges::none_of(added->outputs(), &Tensor::isUsed)) match.graph().eraseOp(added);
    }
    return false;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw InternalError("the pattern ", quote(pattern.name), " failed on the ", describe(match.root()), ": ",
                        error.what());
  } catch (...) {
    throw InternalError("the pattern ", quote(pattern.name), " threw something that is not a std::exception");
  }
}

}  // namespace

bool registerPattern(Pattern pattern, int abiVersion) {
  if (!checkAbiVersion(abiVersion)) return false;
  const bool isTaken = std::ranges::count(patternRegistry(), pattern.name, &Pattern::name) > 0;
  if (!admitRegistration("pattern", pattern.name, isTaken)) return false;
  patternRegistry().push_back(std::move(pattern));
  return true;
}

const std::vector<Pattern>& registeredPatterns() { return patternRegistry(); }

Strings applyPatterns(Graph& graph, const std::vector<const Pattern*>& patterns) {
  const std::vector<Op*> ops = graph.ops();
  std::deque<Op*> worklist(ops.begin(), ops.end());
  const size_t mostRewrites = 1000 + 20 * ops.size();
  std::map<std::string, size_t> counts;
  size_t rewrites = 0;
  for (; !worklist.empty(); worklist.pop_front()) {
    Op& op = *worklist.front();
    for (const Pattern* pattern : patterns) {
      if (op.isErased()) break;
      if (!pattern->roots.empty() && std::ranges::count(pattern->roots, op.type()) == 0) continue;
      Match match(op);
      if (!graph.passingOnMarks([&] { return tryPattern(*pattern, match); })) continue;
      ++counts[pattern->name];
      if (++rewrites > mostRewrites) {
        std::erase_if(counts, [&](const auto& entry) { return entry.second < mostRewrites / 20; });
        throw InternalError("the patterns never converge; these keep applying: ",
                            join(counts | std::views::keys));
      }
      // What is new is looked at next, before the operators that read it.
      if (!op.isErased()) worklist.push_back(&op);
      worklist.insert(worklist.begin() + 1, match.added().begin(), match.added().end());
      break;
    }
  }

  const auto names = counts | std::views::keys;
  try {
    if (rewrites > 0) graph.verify();
  } catch (const Error& error) {
    throw InternalError("one of the patterns ", join(names), " left the graph invalid: ", error.what());
  }
  return {names.begin(), names.end()};
}

}  // namespace kiln
