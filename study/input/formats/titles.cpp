#include "study/input/formats/titles.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "study/input/text/lines.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

// Lists of words, each between spaces. This one is by role.
constexpr std::array<std::string_view, 10> kRoleWords{
    " src source sender from ",
    " dst dest destination receiver to ",
    " size sizes bytes length ",
    " start starts started time times arrival arrivals arrive arrives begin timestamp ts t at when launch "
    "release "
    "submit ",
    " class priority prio ",
    " cdf share cumulative percent percentile fraction probability ",
    " rate bandwidth ",
    " delay ",
    " end finish finished stop completion completed fct duration elapsed latency rtt ",
    " deadline interval gap interarrival wait timeout period date datetime clock epoch departure "};
constexpr std::string_view kFillers = " flow flows rank host node id in of is are message msg payload ";

// The other words that a line may have which does nothing but give units.
constexpr std::string_view kDeclarationWords =
    " all and count distribution dport error given loss n pg port unit units values ";

struct Spellings {
  Role role;
  std::string_view unit;
  std::string_view words;
};
constexpr std::array<Spellings, 19> kUnits{{
    {Role::kSize, "B", " b byte bytes "},
    {Role::kSize, "KB", " kb kbyte kbytes kilobyte kilobytes "},
    {Role::kSize, "MB", " mb mbyte mbytes megabyte megabytes "},
    {Role::kSize, "GB", " gb gbyte gbytes gigabyte gigabytes "},
    {Role::kSize, "TB", " tb terabyte terabytes "},
    {Role::kSize, "KiB", " kib kibibyte kibibytes "},
    {Role::kSize, "MiB", " mib mebibyte mebibytes "},
    {Role::kSize, "GiB", " gib gibibyte gibibytes "},
    {Role::kSize, "TiB", " tib "},
    {Role::kSize, kPackets, " packet packets pkt pkts mss "},
    {Role::kSize, "bits", " bit bits kbit kbits mbit mbits gbit gbits "},
    {Role::kStart, "ps", " ps psec picosecond picoseconds "},
    {Role::kStart, "ns", " ns nsec nanos nanosecond nanoseconds "},
    {Role::kStart, "us", " us \u00b5s \u03bcs \u039cs \u00b5sec usec usecs micros microsecond microseconds "},
    {Role::kStart, "ms", " ms msec msecs millis millisecond milliseconds "},
    {Role::kStart, "s", " s sec secs second seconds "},
    {Role::kStart, "min", " minutes "},
    {Role::kRate, "Gbps", " gbps "},
    {Role::kRate, "Mbps", " mbps "},
}};

bool is_among(std::string_view words, std::string_view word) {
  return words.find(" " + lower_case(word) + " ") != std::string_view::npos;
}

Role role_of(std::string_view word) {
  return static_cast<Role>(
      std::ranges::find_if(kRoleWords, [&](std::string_view words) { return is_among(words, word); }) -
      kRoleWords.begin());
}

// Empty if it is none. Letter case tells bits from bytes only where it is mixed, as in Mb.
std::string unit_of(std::string_view word, Role role) {
  const auto* const found = std::ranges::find_if(kUnits, [&](const Spellings& each) {
    return each.role == (role == Role::kDelay ? Role::kStart : role) && is_among(each.words, word);
  });
  if (found == kUnits.end()) return {};
  const bool may_be_bits = (word.ends_with('b') && lower_case(word) != word) || word.ends_with("Bps");
  return std::string(may_be_bits ? word : found->unit);
}

// As in "starttime" and "sizekb". 0 if it is not two words.
std::size_t first_word_length(std::string_view word) {
  for (const std::string_view first : {"size", "start", "time", "arrival"}) {
    if (!same_word(word.substr(0, first.size()), first) || role_of(word) != Role::kUnknown) continue;
    const std::string_view rest = word.substr(first.size());
    if (role_of(rest) == role_of(first) || !unit_of(rest, role_of(first)).empty()) return first.size();
  }
  return 0;
}

// Without fillers. A capital begins a word too, unless it is that of KiB.
Fields words_of(std::string_view text) {
  constexpr std::string_view kMarks = " \t\r\n_-.()[]/,;:=#\"*";
  const auto is_lower = [](unsigned char letter) { return std::islower(letter) != 0; };
  Fields words;
  std::size_t begin = 0;
  for (std::size_t at = 0; at <= text.size(); ++at) {
    const bool is_mark = at == text.size() || kMarks.find(text[at]) != std::string_view::npos;
    if (!is_mark && !(at >= begin + 3 && std::isupper(static_cast<unsigned char>(text[at])) != 0 &&
                      is_lower(text[at - 1])))
      continue;
    const std::string_view word = trim(text.substr(begin, at - begin));
    const std::size_t split = first_word_length(word);
    for (const std::string_view part : {word.substr(0, split), word.substr(split)}) {
      if (!part.empty() && !is_among(kFillers, part)) words.push_back(part);
    }
    begin = at + (is_mark ? 1 : 0);
  }
  return words;
}

bool hints_at_time(std::string_view word) {
  const std::string text = lower_case(word);
  return text.find("time") != std::string::npos || text.find("arriv") != std::string::npos ||
         text.starts_with("start") || (text.starts_with('t') && begins_with_digit(text.substr(1)));
}

// The unit of that role which it names, if it has no other words than those of titles and units.
std::string unit_declared_by(const Fields& words, Role role) {
  std::string unit;
  for (const std::string_view word : words) {
    const auto is_unit = [&](Role kind) { return !unit_of(word, kind).empty(); };
    if (role_of(word) >= Role::kMeasuredTime && !is_among(kDeclarationWords, word) &&
        std::ranges::none_of(std::array{Role::kSize, Role::kStart, Role::kRate}, is_unit))
      return {};
    if (is_unit(role) && (unit.empty() || unit == "B"))
      unit = unit_of(word, role);  // "bytes" may be only the title
  }
  return unit;
}

// Whether it has the role's name and then a unit. "time (ms): 100" and "completion time in us" are about
// other things.
std::string unit_mentioned_by(const Fields& words, Role role) {
  for (std::size_t at = 1; at < words.size(); ++at) {
    if (role_of(words[at - 1]) != role || (at + 1 < words.size() && begins_with_digit(words[at + 1])) ||
        (at > 1 && role_of(words[at - 2]) == Role::kMeasuredTime))
      continue;
    if (std::string unit = unit_of(words[at], role); !unit.empty()) return unit;
  }
  return {};
}

Role role_of_other(const Fields& words) {
  const auto has = [&](Role role) { return std::ranges::count(words, role, role_of) > 0; };
  if (has(Role::kMeasuredTime)) return Role::kMeasuredTime;
  if (has(Role::kShare)) return Role::kShare;
  // Not the s of Gb/s.
  const bool has_unit =
      !words.empty() && !unit_of(words.back(), Role::kStart).empty() &&
      std::ranges::all_of(words, [](std::string_view word) { return unit_of(word, Role::kSize).empty(); });
  return has_unit || std::ranges::any_of(words, hints_at_time) || has(Role::kStart) || has(Role::kDelay) ||
                 has(Role::kOtherTime)
             ? Role::kOtherTime
             : Role::kUnknown;
}

}  // namespace

Title read_title(std::string_view text) {
  Fields words = words_of(text);
  if (words.empty()) return {Role::kUnknown, ""};
  const Role role = role_of(words[0]);
  const std::string own_unit = unit_of(words[0], Role::kSize);  // "bytes" is both
  if (role == Role::kSize || role == Role::kStart) {
    // As in "arrival time" and "size, bytes".
    while (words.size() > 1 && role_of(words[1]) == role && unit_of(words[1], role).empty())
      words.erase(words.begin() + 1);
    if (words.size() == 1) return {role, own_unit};
    if (words.size() == 2 && role_of(words[1]) != Role::kMeasuredTime) {
      const std::string unit = unit_of(words[1], role);
      return {role, unit.empty() ? std::string(words[1]) : unit};
    }
  } else if (words.size() == 1 && role <= Role::kClass) {
    return {role, ""};
  }
  return {role_of_other(words), ""};
}

Cells join_units(Cells titles, char separator) {
  for (std::size_t at = titles.size(); separator == ' ' && at-- > 1;) {
    if (titles[at].find_first_of("([") != 0) continue;
    titles[at - 1] += " " + titles[at];
    titles.erase(titles.begin() + static_cast<std::ptrdiff_t>(at));
  }
  return titles;
}

std::string declared_unit(std::string_view heading, Role role, std::string_view usual) {
  std::string_view doubt;
  std::string mentioned;
  while (!heading.empty()) {
    const std::string_view line = take_first_line(heading);
    const Fields words = words_of(line);
    if (std::string unit = unit_declared_by(words, role); !unit.empty()) return unit;
    if (std::string unit = unit_mentioned_by(words, role); !unit.empty() && unit != usual) {
      doubt = line;
      mentioned = std::move(unit);
    }
  }
  if (mentioned.empty()) return {};
  throw ValueError(fmt::format(
      "'{}' may give the unit of the data. If so, add a line `# unit: {}` above the data; if not, reword it",
      trim(doubt), mentioned));
}

std::string unit_in_title(std::string_view text, Role role) {
  if (const Title title = read_title(text); title.role == role) return title.unit;
  const Fields words = words_of(text);
  const std::size_t open = text.find_first_of("([");
  if (open != std::string_view::npos && !words.empty() && role_of(words[0]) == role)
    return std::string(text.substr(open));
  const bool ends_with_unit = words.size() == 1 || (words.size() > 1 && !begins_with_digit(words.end()[-2]));
  return ends_with_unit ? unit_of(words.back(), role) : "";
}

}  // namespace verbatim::study
