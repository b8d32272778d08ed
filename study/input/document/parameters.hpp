// The settings that a model names for itself, read from a map of the scenario.
#pragma once

#include "emu/sim/parameters.hpp"
#include "study/input/document/field.hpp"

namespace verbatim::study {

class FieldParameters final : public sim::Parameters {
 public:
  explicit FieldParameters(Field map) : map_(std::move(map)) {}

  void time(std::string_view name, Time& value, Time least) override;
  void rate(std::string_view name, Rate& value) override;
  void rate_or_zero(std::string_view name, std::optional<Rate>& value) override;
  void size(std::string_view name, std::uint64_t& value) override { size(name, value, 0, UINT64_MAX); }
  void size(std::string_view name, std::uint64_t& value, std::uint64_t least, std::uint64_t most);
  void integer(std::string_view name, std::uint32_t& value, std::uint32_t least, std::uint32_t most) override;
  void flag(std::string_view name, bool& value) override;
  void priorities(std::string_view name, std::uint8_t& value) override;
  std::string_view choice(std::string_view name, const Words& choices) override;
  void number(std::string_view name, double& value, double least, double most);
  // `auto` stands for none.
  void size_or_auto(std::string_view name, std::optional<std::uint64_t>& value);

  // The keys that have been read.
  const Words& names() const { return names_; }

 private:
  Field get(std::string_view name, std::string_view fallback);

  Field map_;
  Words names_;
};

// The keys that `read` takes from its parameters.
template <class Read>
Words names_read_by(Read read) {
  Node scratch{Node::Kind::kMap};
  FieldParameters parameters(Field(scratch, {}));
  read(parameters);
  return parameters.names();
}

}  // namespace verbatim::study
