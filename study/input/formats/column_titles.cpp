// A column's "role" is what it holds, such as sizes or start times. The "preamble" is the text above a
// table's data: titles, comments and the header.
#include "study/input/formats/column_titles.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "study/input/errors.hpp"
#include "study/input/text/line_reader.hpp"
#include "study/input/text/strings.hpp"

namespace verbatim::study {
namespace {

// Each word list in this file is one string, with a space before and after every word.

struct RoleSpellings {
  ColumnRole role;
  std::string_view words;
};
constexpr std::array<RoleSpellings, 10> kRoleSpellings{{
    {ColumnRole::kSource, " src source sender from "},
    {ColumnRole::kDestination, " dst dest destination receiver to "},
    {ColumnRole::kSize, " size sizes bytes length "},
    {ColumnRole::kStart,
     " start starts started time times arrival arrivals arrive arrives begin timestamp ts t at when launch"
     " release submit "},
    {ColumnRole::kClass, " class priority prio "},
    {ColumnRole::kShare, " cdf share cumulative percent percentile fraction probability "},
    {ColumnRole::kRate, " rate bandwidth "},
    {ColumnRole::kDelay, " delay "},
    {ColumnRole::kMeasuredTime,
     " end finish finished stop completion completed fct duration elapsed latency rtt "},
    {ColumnRole::kOtherTime,
     " deadline interval gap interarrival wait timeout period date datetime clock epoch departure "},
}};

struct UnitSpellings {
  ColumnRole role;  // kSize for a unit of size. kStart marks a unit of time, whatever the time is of.
  std::string_view unit;
  std::string_view words;
};
constexpr std::array<UnitSpellings, 19> kUnitSpellings{{
    {ColumnRole::kSize, "B", " b byte bytes "},
    {ColumnRole::kSize, "KB", " kb kbyte kbytes kilobyte kilobytes "},
    {ColumnRole::kSize, "MB", " mb mbyte mbytes megabyte megabytes "},
    {ColumnRole::kSize, "GB", " gb gbyte gbytes gigabyte gigabytes "},
    {ColumnRole::kSize, "TB", " tb terabyte terabytes "},
    {ColumnRole::kSize, "KiB", " kib kibibyte kibibytes "},
    {ColumnRole::kSize, "MiB", " mib mebibyte mebibytes "},
    {ColumnRole::kSize, "GiB", " gib gibibyte gibibytes "},
    {ColumnRole::kSize, "TiB", " tib "},
    {ColumnRole::kSize, kPacketsUnit, " packet packets pkt pkts mss "},
    {ColumnRole::kSize, "bits", " bit bits kbit kbits mbit mbits gbit gbits "},
    {ColumnRole::kStart, "ps", " ps psec picosecond picoseconds "},
    {ColumnRole::kStart, "ns", " ns nsec nanos nanosecond nanoseconds "},
    {ColumnRole::kStart, "us",
     " us \u00b5s \u03bcs \u039cs \u00b5sec usec usecs micros microsecond microseconds "},
    {ColumnRole::kStart, "ms", " ms msec msecs millis millisecond milliseconds "},
    {ColumnRole::kStart, "s", " s sec secs second seconds "},
    {ColumnRole::kStart, "min", " minutes "},
    {ColumnRole::kRate, "Gbps", " gbps "},
    {ColumnRole::kRate, "Mbps", " mbps "},
}};

// These words are ignored, so that "flow size in KB" reads as "size KB".
constexpr std::string_view kFillerWords = " flow flows rank host node id in of is are message msg payload ";

// A line that only declares units may have these words, in addition to the names of roles and units.
constexpr std::string_view kDeclarationWords =
    " all and count distribution dport error given loss n pg port unit units values ";

bool is_in_word_list(std::string_view word, std::string_view word_list) {
  return has_substring(word_list, " " + to_lower(word) + " ");
}

ColumnRole role_of_word(std::string_view word) {
  for (const RoleSpellings& spellings : kRoleSpellings) {
    if (is_in_word_list(word, spellings.words)) return spellings.role;
  }
  return ColumnRole::kUnknown;
}

// Returns the usual spelling of the unit, or an empty string if the word is not a unit for this role.
std::string unit_of_word(std::string_view word, ColumnRole role) {
  if (role == ColumnRole::kDelay) role = ColumnRole::kStart;
  // Mixed case, as in "Mb" or "GBps", may confuse bits with bytes. Such a word is kept, so that the parser
  // refuses it.
  const bool may_confuse_bits = (word.ends_with('b') && to_lower(word) != word) || word.ends_with("Bps");
  for (const UnitSpellings& spellings : kUnitSpellings) {
    if (spellings.role == role && is_in_word_list(word, spellings.words))
      return std::string(may_confuse_bits ? word : spellings.unit);
  }
  return {};
}

bool is_unit_for(std::string_view word, ColumnRole role) { return !unit_of_word(word, role).empty(); }

// Returns where the second word starts in a compound such as "starttime" or "sizekb", or 0 for any other
// word.
std::size_t find_compound_split(std::string_view word) {
  if (role_of_word(word) != ColumnRole::kUnknown) return 0;
  for (const std::string_view first : {"size", "start", "time", "arrival"}) {
    if (!equals_ignoring_case(word.substr(0, first.size()), first)) continue;
    const std::string_view second = word.substr(first.size());
    const ColumnRole role = role_of_word(first);
    if (role_of_word(second) == role || is_unit_for(second, role)) return first.size();
  }
  return 0;
}

// Whether a new word starts at text[index], as in "srcRank". The first word must have at least three letters,
// so that "KiB" stays one word.
bool is_camel_case_boundary(std::string_view text, std::size_t word_start, std::size_t index) {
  constexpr std::size_t kMinWordLength = 3;
  return index >= word_start + kMinWordLength && std::isupper(static_cast<unsigned char>(text[index])) != 0 &&
         std::islower(static_cast<unsigned char>(text[index - 1])) != 0;
}

// Splits at punctuation, at camel case and inside compounds, and drops the filler words.
Tokens split_title_words(std::string_view text) {
  constexpr std::string_view kPunctuation = " \t\r\n_-.()[]/,;:=#\"*";
  Tokens words;
  std::size_t word_start = 0;
  for (std::size_t i = 0; i <= text.size(); ++i) {
    const bool is_delimiter = i == text.size() || kPunctuation.find(text[i]) != std::string_view::npos;
    if (!is_delimiter && !is_camel_case_boundary(text, word_start, i)) continue;
    const std::string_view word = trim(text.substr(word_start, i - word_start));
    const std::size_t split = find_compound_split(word);
    for (const std::string_view part : {word.substr(0, split), word.substr(split)}) {
      if (!part.empty() && !is_in_word_list(part, kFillerWords)) words.push_back(part);
    }
    word_start = is_delimiter ? i + 1 : i;
  }
  return words;
}

bool can_be_in_unit_declaration(std::string_view word) {
  const ColumnRole role = role_of_word(word);
  const bool names_input_column =
      role != ColumnRole::kMeasuredTime && role != ColumnRole::kOtherTime && role != ColumnRole::kUnknown;
  return names_input_column || is_in_word_list(word, kDeclarationWords) ||
         is_unit_for(word, ColumnRole::kSize) || is_unit_for(word, ColumnRole::kStart) ||
         is_unit_for(word, ColumnRole::kRate);
}

// For a line that does nothing but declare units, such as "sizes in KB, start in ms", returns the role's
// unit.
std::string find_declared_unit(const Tokens& words, ColumnRole role) {
  if (!std::ranges::all_of(words, can_be_in_unit_declaration)) return {};
  std::string unit;
  for (const std::string_view word : words) {
    // In "bytes (KB)" the first word is only the column's name, so a later unit replaces "B".
    if (is_unit_for(word, role) && (unit.empty() || unit == "B")) unit = unit_of_word(word, role);
  }
  return unit;
}

// For any line in which a unit follows the role's name, such as "buffer size in KB", returns that unit.
std::string find_mentioned_unit(const Tokens& words, ColumnRole role) {
  for (std::size_t i = 1; i < words.size(); ++i) {
    if (role_of_word(words[i - 1]) != role || !is_unit_for(words[i], role)) continue;
    // Neither "time (ms): 100" nor "completion time in us" describes the data.
    const bool has_own_value = i + 1 < words.size() && starts_with_digit(words[i + 1]);
    const bool is_measured = i > 1 && role_of_word(words[i - 2]) == ColumnRole::kMeasuredTime;
    if (!has_own_value && !is_measured) return unit_of_word(words[i], role);
  }
  return {};
}

bool word_suggests_time(std::string_view word) {
  const ColumnRole role = role_of_word(word);
  if (role == ColumnRole::kStart || role == ColumnRole::kDelay || role == ColumnRole::kOtherTime) return true;
  const std::string text = to_lower(word);
  const bool is_numbered_time = text.starts_with('t') && starts_with_digit(text.substr(1));  // As in "t0".
  return is_numbered_time || has_substring(text, "time") || has_substring(text, "arriv") ||
         text.starts_with("start");
}

// Classifies a title that does not name one of a flow's columns. `words` must not be empty.
ColumnRole classify_other_title(const Tokens& words) {
  const auto has_role = [&](ColumnRole role) { return std::ranges::count(words, role, role_of_word) > 0; };
  if (has_role(ColumnRole::kMeasuredTime)) return ColumnRole::kMeasuredTime;
  if (has_role(ColumnRole::kShare)) return ColumnRole::kShare;
  // After a unit of size, as in "Gb/s", the last word is part of a rate.
  const bool has_size_unit =
      std::ranges::any_of(words, [](std::string_view word) { return is_unit_for(word, ColumnRole::kSize); });
  const bool has_time_unit = is_unit_for(words.back(), ColumnRole::kStart) && !has_size_unit;
  if (has_time_unit || std::ranges::any_of(words, word_suggests_time)) return ColumnRole::kOtherTime;
  return ColumnRole::kUnknown;
}

}  // namespace

bool is_flow_column(ColumnRole role) {
  return role == ColumnRole::kSource || role == ColumnRole::kDestination || role == ColumnRole::kSize ||
         role == ColumnRole::kStart || role == ColumnRole::kClass;
}

ColumnInfo parse_column_title(std::string_view title) {
  Tokens words = split_title_words(title);
  if (words.empty()) return {.role = ColumnRole::kUnknown};
  const ColumnRole role = role_of_word(words[0]);
  if (role == ColumnRole::kSize || role == ColumnRole::kStart) {
    // Drop a word that only repeats the role, as "time" does in "arrival time".
    while (words.size() > 1 && role_of_word(words[1]) == role && !is_unit_for(words[1], role))
      words.erase(words.begin() + 1);
    // The title "bytes" gives both the role and the unit.
    if (words.size() == 1) return {.role = role, .unit = unit_of_word(words[0], ColumnRole::kSize)};
    if (words.size() == 2 && role_of_word(words[1]) != ColumnRole::kMeasuredTime) {
      const std::string unit = unit_of_word(words[1], role);
      return {.role = role, .unit = unit.empty() ? std::string(words[1]) : unit};
    }
  } else if (words.size() == 1 && is_flow_column(role)) {
    return {.role = role};
  }
  return {.role = classify_other_title(words)};
}

std::string find_unit_in_title(std::string_view title, ColumnRole role) {
  if (const ColumnInfo column = parse_column_title(title); column.role == role) return column.unit;
  const Tokens words = split_title_words(title);
  if (words.empty()) return {};
  // A title such as "size (1000 bytes)" has a unit that no parser knows. It is returned in order to be
  // refused.
  const std::size_t bracket = title.find_first_of("([");
  if (bracket != std::string_view::npos && role_of_word(words[0]) == role)
    return std::string(title.substr(bracket));
  // A title in another language may still end with a known unit.
  const bool unit_follows_number = words.size() > 1 && starts_with_digit(words[words.size() - 2]);
  return unit_follows_number ? "" : unit_of_word(words.back(), role);
}

std::string find_unit_in_preamble(std::string_view preamble, ColumnRole role, std::string_view usual_unit) {
  std::string_view doubtful_line;
  std::string doubtful_unit;
  while (!preamble.empty()) {
    const std::string_view line = pop_line(preamble);
    const Tokens words = split_title_words(line);
    if (std::string unit = find_declared_unit(words, role); !unit.empty()) return unit;
    if (std::string unit = find_mentioned_unit(words, role); !unit.empty() && unit != usual_unit) {
      doubtful_line = line;
      doubtful_unit = std::move(unit);
    }
  }
  if (doubtful_unit.empty()) return {};
  throw ValueError(fmt::format(
      "'{}' may give the unit of the data. If it does, add a line `# unit: {}` above the data. If "
      "it does not, reword it",
      trim(doubtful_line), doubtful_unit));
}

Cells attach_units_to_titles(Cells titles, char separator) {
  if (separator != ' ') return titles;
  Cells joined;
  for (std::string& cell : titles) {
    const bool is_unit = cell.starts_with('(') || cell.starts_with('[');
    if (is_unit && !joined.empty()) {
      joined.back() += " " + cell;
    } else {
      joined.push_back(std::move(cell));
    }
  }
  return joined;
}

}  // namespace verbatim::study
