// Appends this process's entries to the run's journal (see emu/protocol/journal.hpp). Outside a run these
// functions do nothing. They never change errno, so any hook may call them.
#pragma once

#include "emu/protocol/journal.hpp"

namespace verbatim::preload {

// Records that a file was looked up or opened, if the run records files.
void journal_file(protocol::Entry use, int directory_fd, const char* path);
// Records that a program is about to be started with this environment.
void journal_program(const char* path, char* const* environment);
// Records an entry that has no text.
void journal_value(protocol::Entry kind, std::uint64_t value);
// Records that the process reads files which cannot be recorded.
void journal_unknown_reads();
// `status` is as waitpid gives it.
void journal_child_exit(pid_t child, int status);

}  // namespace verbatim::preload
