#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "study/input/flow_files.hpp"
#include "study/input/limits.hpp"
#include "study/input/lines.hpp"
#include "study/input/quantity.hpp"

namespace verbatim::study {
namespace {

enum Role : std::uint8_t { kSource, kDestination, kSize, kStart, kClass, kRoles };
constexpr std::array<std::string_view, kRoles> kNames{
    " src source sender from ", " dst dest destination receiver to ", " size bytes length ", " start time ",
    " class priority prio "};

struct Column {
  std::size_t index;
  std::string unit;  // of bare numbers
};
struct Header {
  std::array<std::optional<Column>, kRoles> columns;
  std::size_t count = 0;
  std::string unused;
  std::string repeated;
};

// As in "Start time (us)", "size_bytes" and "src rank".
Fields words_of(std::string_view title) {
  constexpr std::string_view kMarks = " _-()[]/";
  Fields words;
  for (std::size_t at = 0; (at = title.find_first_not_of(kMarks, at)) != std::string_view::npos;
       at += words.back().size())
    words.push_back(title.substr(at, title.find_first_of(kMarks, at) - at));
  const bool starts = !words.empty() && same_word(words[0], "start");
  std::erase_if(words, [&](std::string_view word) {
    const std::string padded = " " + lower_case(word) + " ";
    return std::string_view(" flow rank host id in ").find(padded) != std::string_view::npos ||
           (starts && padded == " time ");
  });
  return words;
}

// Letter case tells bits from bytes only where it is mixed.
std::string unit_of(Role role, std::string_view word) {
  std::string unit(word);
  if (same_word(word, "bytes")) return "B";
  if (same_word(word, "seconds") || same_word(word, "sec")) return "s";
  if (role == kSize && lower_case(word) == word && unit.ends_with('b')) unit.back() = 'B';
  return unit;
}

Header read_header(const Fields& titles) {
  Header header;
  header.count = titles.size();
  for (std::size_t index = 0; index < titles.size(); ++index) {
    const Fields words = words_of(titles[index]);
    const std::string name = " " + lower_case(words.empty() ? "?" : words[0]) + " ";
    const auto role = static_cast<Role>(
        std::ranges::find_if(
            kNames, [&](std::string_view names) { return names.find(name) != std::string_view::npos; }) -
        kNames.begin());
    if (role == kRoles || words.size() > (role == kSize || role == kStart ? 2 : 1)) {
      header.unused += fmt::format("{}'{}'", header.unused.empty() ? "" : ", ", titles[index]);
    } else if (header.columns.at(role)) {
      header.repeated = titles[index];
    } else {
      header.columns.at(role) = {index, words.size() > 1 ? unit_of(role, words[1]) : ""};
    }
  }
  return header;
}

Header find_header(Lines& lines) {
  Fields titles;
  for (int line = 0; line < kLongestTitle && !lines.next().empty(); ++line) {
    for (const char separator : {',', ';', '\t', ' '}) {
      split_fields(lines.line(), separator, titles);
      Header header = read_header(titles);
      if (!header.columns[kSource] || !header.columns[kDestination] || !header.columns[kSize]) continue;
      if (!header.repeated.empty())
        lines.fail(
            fmt::format("the column '{}' means the same as an earlier one. Remove one", header.repeated));
      lines.separate_by(separator);
      return header;
    }
  }
  lines.fail(
      "no line up to here is a header such as `src,dst,size,start,class`, nor does the file begin as HPCC's "
      "and htsim's do. Add one");
}

workloads::Flow read_row(const Fields& cells, const Header& header, const FlowFile& file) {
  if (cells.size() > header.count) {
    throw ValueError(fmt::format("the row has {} fields, and the header {}. Write numbers without commas",
                                 cells.size(), header.count));
  }
  const auto cell = [&](Role role) -> std::string {
    const std::optional<Column>& column = header.columns.at(role);
    if (!column || column->index >= cells.size()) return {};
    const std::string_view text = cells[column->index];
    return std::string(text) +
           (!text.empty() && begins_with_digit(text.substr(text.size() - 1)) ? column->unit : "");
  };
  workloads::Flow flow = file.shape;
  parse_ends(cell(kSource), cell(kDestination), file.ranks, flow);
  flow.bytes = parse_flow_size(cell(kSize));
  if (const std::string start = cell(kStart); !start.empty())
    flow.start_ns += to_nanoseconds(parse_time(start));
  if (const std::string priority = cell(kClass); !priority.empty())
    flow.priority = static_cast<std::uint8_t>(parse_integer(priority, 0, 7));
  return flow;
}

}  // namespace

std::vector<workloads::Flow> parse_csv_flows(const FlowFile& file) {
  Lines lines(file.text, file.name);
  const Header header = find_header(lines);
  if (lines.most_left() > kMostFlows)
    lines.fail(fmt::format("more than {} lines follow. Use fewer flows", kMostFlows));
  if (!header.unused.empty())
    file.notes.push_back(fmt::format("{}: unused columns: {}", file.name, header.unused));
  std::vector<workloads::Flow> flows;
  try {
    for (const Fields* cells = &lines.next(); !cells->empty(); cells = &lines.next())
      flows.push_back(read_row(*cells, header, file));
  } catch (const ValueError& error) {
    lines.fail(error.what());
  }
  return flows;
}

}  // namespace verbatim::study
