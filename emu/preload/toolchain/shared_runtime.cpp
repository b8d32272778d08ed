// Gives the linker the shared CUDA runtime wherever its command names the static one.
#include <unistd.h>

#include <cctype>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <utility>

#include "emu/preload/toolchain/steps.hpp"

namespace verbatim::preload::toolchain {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStaticRuntime = "libcudart_static.a";
constexpr int kMaxNesting = 16;

// Replaces each @FILE by its words, which are quoted as the ld manual says.
void expand(const std::string& argument, CommandLine& words, int depth = 0) {
  std::ifstream file;
  if (argument.starts_with('@') && depth < kMaxNesting) file.open(argument.substr(1));
  if (!file.is_open()) return words.push_back(argument);
  std::string word;
  char quote = 0;
  for (char letter = 0; file.get(letter);) {
    const bool escaped = letter == '\\' && file.get(letter);
    if (!escaped && (letter == quote || (quote == 0 && (letter == '"' || letter == '\'')))) {
      quote = quote == 0 ? letter : '\0';
    } else if (escaped || quote != 0 || std::isspace(static_cast<unsigned char>(letter)) == 0) {
      word += letter;
    } else if (!word.empty()) {
      expand(std::exchange(word, {}), words, depth + 1);
    }
  }
  if (!word.empty()) expand(word, words, depth + 1);
}

// A command that came in a file may be too long for any other way.
std::string as_response_file(const CommandLine& words) {
  std::string text;
  for (const std::string& word : words) {
    text += '"';
    for (const char letter : word)
      text += letter == '"' || letter == '\\' ? std::string{'\\', letter} : std::string{letter};
    text += "\"\n";
  }
  return "@" + as_file(text);
}

// "-L DIR" becomes "-LDIR", and likewise for -l and the long forms.
CommandLine with_joined_options(const CommandLine& words) {
  CommandLine joined;
  for (const std::string& word : words) {
    if (!joined.empty() && (joined.back() == "-L" || joined.back() == "-l")) {
      joined.back() += word;
    } else if (word.starts_with("--library-path")) {
      joined.push_back("-L" + word.substr(std::min(word.size(), sizeof "--library-path")));
    } else if (word == "--library" || word.starts_with("--library=")) {
      joined.push_back("-l" + word.substr(std::min(word.size(), sizeof "--library")));
    } else {
      joined.push_back(word);
    }
  }
  return joined;
}

// The object or archive that a word names, if it does.
fs::path input_named(const std::string& word, const CommandLine& words) {
  if (!word.starts_with('-')) return word.ends_with(".o") || word.ends_with(".a") ? word : "";
  if (!word.starts_with("-l")) return {};
  const bool exact = word.starts_with("-l:");
  std::error_code absent;
  for (const std::string& option : words) {
    if (!option.starts_with("-L")) continue;
    const std::string stem = fs::path(option.substr(2)) / (exact ? word.substr(3) : "lib" + word.substr(2));
    if (!exact && fs::exists(stem + ".so", absent)) return {};
    if (const std::string file = exact ? stem : stem + ".a"; fs::exists(file, absent))
      return input_named(file, {});
  }
  return {};
}

}  // namespace

void enter_linker(const CommandLine& command) {
  CommandLine words;
  for (auto argument = command.begin() + 1; argument != command.end(); ++argument) expand(*argument, words);
  words = with_joined_options(words);
  CommandLine changed;
  fs::path folder;
  for (const std::string& word : words) {
    if (word == "-r" || word == "--relocatable") return;
    const fs::path archive = input_named(word, words);
    if (archive.filename() != kStaticRuntime) {
      changed.push_back(word);
      continue;
    }
    std::error_code absent;
    folder = fs::canonical(fs::absolute(archive).parent_path(), absent);
    const std::string shared = folder / "libcudart.so";
    if (access(shared.c_str(), R_OK) != 0) fail("link " + shared + " in place of the static CUDA runtime");
    // A device link of PTX alone refers to the device runtime, which a build such as NCCL's does not name.
    if (const fs::path device_runtime = folder / "libcudadevrt.a"; fs::exists(device_runtime, absent))
      changed.push_back(device_runtime);
    changed.insert(changed.end(), {"--push-state", "-Bdynamic", "--as-needed", shared, "--pop-state"});
  }
  if (folder.empty()) return;
  const Functions runtime = exported_by(folder / "libcudart.so");
  for (std::string& word : changed)
    word = without_weak_stubs(input_named(word, words), runtime).value_or(word);
  // The program needed no library path for the runtime before, and must not now.
  changed.insert(changed.end(), {"-rpath", folder});
  restart({command[0], as_response_file(changed)});
}

}  // namespace verbatim::preload::toolchain
