// Implements sim::Parameters over a map of the scenario. A model, such as a congestion control or a routing
// policy, reads its own keys through that interface, so the scenario reader does not need to know them.
#pragma once

#include "emu/sim/parameters.hpp"
#include "study/input/document/field.hpp"

namespace verbatim::study {

// Each method takes the default in `value`, and replaces it with the scenario's value if the map has the key.
class FieldParameters final : public sim::Parameters {
 public:
  explicit FieldParameters(Field map) : map_(std::move(map)) {}

  void time(std::string_view key, Time& value, Time min) override;
  void rate(std::string_view key, Rate& value) override;
  void rate_or_zero(std::string_view key, std::optional<Rate>& value) override;
  void size(std::string_view key, std::uint64_t& value) override;
  void integer(std::string_view key, std::uint32_t& value, std::uint32_t min, std::uint32_t max) override;
  void flag(std::string_view key, bool& value) override;
  void priorities(std::string_view key, std::uint8_t& value) override;
  std::string_view choice(std::string_view key, const Words& choices) override;

  // Only the scenario reader itself uses these three.
  void size_in_range(std::string_view key, std::uint64_t& value, std::uint64_t min, std::uint64_t max);
  void number(std::string_view key, double& value, double min, double max);
  // Leaves `value` unchanged if the scenario says `auto`, which is the default.
  void size_or_auto(std::string_view key, std::optional<std::uint64_t>& value);

  const Words& keys_read() const { return keys_read_; }

 private:
  Field get(std::string_view key, std::string_view default_value);

  Field map_;
  Words keys_read_;
};

// Finds out which keys a model has, by letting `read_parameters` read from an empty map.
template <class Function>
Words keys_read_by(Function read_parameters) {
  Node empty_map{.kind = Node::Kind::kMap};
  FieldParameters parameters(Field(empty_map, /*key_path=*/""));
  read_parameters(parameters);
  return parameters.keys_read();
}

}  // namespace verbatim::study
