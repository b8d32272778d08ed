// Rewrites a linker's command line to use the shared CUDA runtime wherever it names the static one. Verbatim
// can replace only the shared runtime. `verbatim build` preloads this code into the linker, where
// before_linker runs ahead of main (see steps.hpp).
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
// Ends the recursion if a response file (@FILE) names itself. The value is arbitrary.
constexpr int kMaxResponseFileNesting = 16;

// Appends an argument to `words`. An argument @FILE is replaced by the words in that file, which are quoted
// as the ld manual describes.
void expand_response_files(const std::string& argument, CommandLine& words, int depth = 0) {
  std::ifstream file;
  if (argument.starts_with('@') && depth < kMaxResponseFileNesting) file.open(argument.substr(1));
  if (!file.is_open()) return words.push_back(argument);
  std::string word;
  std::optional<char> open_quote;
  for (char character = 0; file.get(character);) {
    const bool is_escaped = character == '\\' && file.get(character);
    const bool is_quote = !is_escaped && (character == '"' || character == '\'');
    const bool is_space = !is_escaped && std::isspace(static_cast<unsigned char>(character)) != 0;
    if (is_quote && !open_quote) {
      open_quote = character;
    } else if (is_quote && character == open_quote) {
      open_quote.reset();
    } else if (!is_space || open_quote) {
      word += character;
    } else if (!word.empty()) {
      expand_response_files(std::exchange(word, {}), words, depth + 1);
    }
  }
  if (!word.empty()) expand_response_files(word, words, depth + 1);
}

// Returns an argument @FILE that stands for the words. A command that came in a response file may be too long
// to pass in any other way.
std::string write_response_file(const CommandLine& words) {
  std::string text;
  for (const std::string& word : words) {
    text += '"';
    for (const char character : word) {
      if (character == '"' || character == '\\') text += '\\';
      text += character;
    }
    text += "\"\n";
  }
  return "@" + write_memory_file(text);
}

// Returns the VALUE of a word "--option=VALUE", or an empty string if the word has no "=".
std::string value_after_equals(const std::string& word) {
  const std::size_t equals = word.find('=');
  return equals != std::string::npos ? word.substr(equals + 1) : "";
}

// Rewrites "-L DIR" and "--library-path=DIR" as "-LDIR", and likewise for -l and --library. If a long option
// has its value in the next word, it becomes a bare "-L" or "-l", to which that word is then joined.
CommandLine with_joined_options(const CommandLine& words) {
  CommandLine joined;
  for (const std::string& word : words) {
    if (!joined.empty() && (joined.back() == "-L" || joined.back() == "-l")) {
      joined.back() += word;
    } else if (word.starts_with("--library-path")) {
      joined.push_back("-L" + value_after_equals(word));
    } else if (word == "--library" || word.starts_with("--library=")) {
      joined.push_back("-l" + value_after_equals(word));
    } else {
      joined.push_back(word);
    }
  }
  return joined;
}

// Returns the object file or static archive that a word of the command names, or an empty path if it names
// none. As in ld, -lNAME prefers a shared library.
fs::path find_input_file(const std::string& word, const CommandLine& words) {
  if (!word.starts_with('-')) return word.ends_with(".o") || word.ends_with(".a") ? word : "";
  if (!word.starts_with("-l")) return {};
  const bool is_exact_name = word.starts_with("-l:");
  std::error_code ignored_error;
  for (const std::string& option : words) {
    if (!option.starts_with("-L")) continue;
    const std::string stem =
        fs::path(option.substr(2)) / (is_exact_name ? word.substr(3) : "lib" + word.substr(2));
    if (!is_exact_name && fs::exists(stem + ".so", ignored_error)) return {};
    // The file that was found is passed in again as a plain path, to check that it ends in .o or .a.
    if (const std::string file = is_exact_name ? stem : stem + ".a"; fs::exists(file, ignored_error))
      return find_input_file(file, {});
  }
  return {};
}

}  // namespace

void before_linker(const CommandLine& command) {
  CommandLine words;
  for (auto argument = command.begin() + 1; argument != command.end(); ++argument)
    expand_response_files(*argument, words);
  words = with_joined_options(words);
  CommandLine rewritten;
  fs::path runtime_folder;
  for (const std::string& word : words) {
    // A partial link cannot use a shared library.
    if (word == "-r" || word == "--relocatable") return;
    const fs::path archive = find_input_file(word, words);
    if (archive.filename() != kStaticRuntime) {
      rewritten.push_back(word);
      continue;
    }
    std::error_code ignored_error;
    runtime_folder = fs::canonical(fs::absolute(archive).parent_path(), ignored_error);
    const std::string shared = runtime_folder / "libcudart.so";
    if (access(shared.c_str(), R_OK) != 0) fail("link " + shared + " in place of the static CUDA runtime");
    // If nvcc's device link step (-dlink) gets only PTX, the object that it writes refers to symbols of
    // libcudadevrt.a. Some builds, such as NCCL's, do not link that library, so it is added here.
    if (const fs::path device_runtime = runtime_folder / "libcudadevrt.a";
        fs::exists(device_runtime, ignored_error))
      rewritten.push_back(device_runtime);
    // The shared runtime must be accepted even after -Bstatic. Pushing and popping the state keeps these
    // flags from affecting the inputs that follow.
    rewritten.insert(rewritten.end(), {"--push-state", "-Bdynamic", "--as-needed", shared, "--pop-state"});
  }
  // If the command never named the static runtime, the linker runs unchanged.
  if (runtime_folder.empty()) return;
  // An input may have weak definitions of runtime functions, which the static runtime would override but the
  // shared one does not. Each such input is replaced by a copy without them (see weak_stubs.cpp).
  const FunctionNames runtime = exported_cuda_functions(runtime_folder / "libcudart.so");
  for (std::string& word : rewritten)
    word = copy_without_weak_stubs(find_input_file(word, words), runtime).value_or(word);
  // With the static runtime the program needed no LD_LIBRARY_PATH, so it must not need one now.
  rewritten.insert(rewritten.end(), {"-rpath", runtime_folder});
  restart({command[0], write_response_file(rewritten)});
}

}  // namespace verbatim::preload::toolchain
