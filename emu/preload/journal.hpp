// This process's end of the journal. Outside a run these do nothing, and they leave errno as it is.
#pragma once

#include "emu/protocol/journal.hpp"

namespace verbatim::preload {

void journal_file(protocol::Entry use, int at, const char* path);
// It is about to be started with this environment.
void journal_program(const char* path, char* const* environment);
void journal_number(protocol::Entry kind, std::uint64_t number);
void journal_end(pid_t process, int status);

}  // namespace verbatim::preload
