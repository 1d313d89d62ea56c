#include "kiln/support/text.h"

#include <doctest/doctest.h>

#include "kiln/support/error.h"
#include "lib/config/settings.h"

using namespace kiln;

TEST_CASE("JSON strings are escaped, and always UTF-8") {
  CHECK(jsonString("a\"b\\\n") == R"("a\"b\\\u000a")");
  CHECK(jsonString("\xc3\xa9\xff\xc3") == "\"\xc3\xa9\\ufffd\\ufffd\"");
}

TEST_CASE("a name is suggested only if it is near") {
  CHECK(suggestName("prealais", {"Fwd0", "Prealias"}) == "Did you mean 'Prealias'?");
  CHECK(suggestName("xyzxyzxyz", {"Fwd0", "Final"}) == "Choose from 'Fwd0', 'Final'.");
}

TEST_CASE("settings") {
  const Setting map = parseSetting(R"( {a: [x:0, 'y, z', "\u00e9\ud83d\ude00",], "b": c d} )");
  REQUIRE(map.keys == std::vector<std::string>{"a", "b"});
  REQUIRE(map.items[0].items.size() == 3);
  CHECK(map.items[0].items[0].word == "x:0");
  CHECK(map.items[0].items[1].word == "y, z");
  CHECK(map.items[0].items[2].word == "\xc3\xa9\xf0\x9f\x98\x80");
  CHECK(map.items[1].word == "c d");
  CHECK(parseSetting("A,B:0").items.size() == 2);
  for (const char* text : {"", "{", "[a", "'a", "{a}", "[a]]", "\"\\u12\""})
    CHECK_THROWS_AS(parseSetting(text), UsageError);
  CHECK_THROWS_AS(parseSetting(std::string(100000, '[')), UsageError);
}
