#pragma once

namespace verbatim::preload {

// Looks for libmlx5, whose polling is then taken as waiting. Call it whenever that may have been loaded.
void find_provider();

}  // namespace verbatim::preload
