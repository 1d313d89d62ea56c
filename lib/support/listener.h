// The library never prints. It passes each message to its caller, who decides what to show.
#pragma once

#include <functional>
#include <string>

namespace kiln {

using MessageSink = std::function<void(const std::string&)>;

struct Listener {
  MessageSink inform = [](const std::string&) {};  ///< Receives notes on what is being done.
  MessageSink warn = [](const std::string&) {};    ///< Receives whatever may surprise the user.
  MessageSink print = [](const std::string&) {};   ///< Receives results, such as those of a check.
  MessageSink detail = [](const std::string&) {};  ///< Receives what only a debugging log shows.
};

}  // namespace kiln
