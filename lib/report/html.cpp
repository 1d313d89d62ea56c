#include "lib/report/html.h"

#include "kiln/support/text.h"

namespace kiln::html {

Markup::Markup(const std::string& text) {
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (std::string_view("&<>\"'").find(letter) != std::string_view::npos) {
      source += concat("&#", byte, ';');
    } else if (byte < ' ' && letter != '\n') {
      source += concat("&#", 0x2400 + byte, ';');  // HTML allows only its Unicode picture.
    } else {
      source += letter;
    }
  }
}

Markup element(const char* tag, const Markup& content, const Attributes& attributes) {
  Markup result;
  result.source = concat('<', tag);
  for (const auto& [name, value] : attributes)
    result.source += concat(' ', name, "=\"", Markup(value).source, '"');
  result.source += concat('>', content.source, "</", tag, '>');
  return result;
}

Markup table(const std::vector<std::string>& headings, const std::vector<Row>& rows) {
  const auto line = [&](const char* tag, const Row& cells) {
    Markup content;
    for (size_t i = 0; i < cells.size(); ++i)
      content += element(tag, cells[i],
                         headings[i].starts_with('#') ? Attributes{{"class", "number"}} : Attributes());
    return element("tr", content) += "\n";
  };
  Row titles;
  for (const std::string& heading : headings)
    titles.emplace_back(heading.substr(heading.starts_with('#') ? 1 : 0));
  Markup content = line("th", titles);
  for (const Row& row : rows) content += line("td", row);
  return element("div", element("table", content), {{"class", "scroll"}});
}

}  // namespace kiln::html
