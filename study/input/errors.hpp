// The exceptions for mistakes in what the user wrote: a scenario, a data file or a command-line flag. Every
// message says what is wrong and how to correct it.
#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace verbatim::study {

// A mistake at a known location, such as "s.yaml:12: fabric.mtu". The `verbatim` command prints the message
// and exits with status 2.
class InputError : public std::runtime_error {
 public:
  InputError(const std::string& location, const std::string& message);
};

// A mistake found by a parser that does not know where its text came from. The caller catches it and throws
// an InputError with the location.
class ValueError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Returns the remedy for an unknown word: the list of valid choices, after "Did you mean 'x'?" if one of them
// is spelled similarly.
std::string suggest_choices(std::string_view word, std::span<const std::string_view> choices);

}  // namespace verbatim::study
