#pragma once

#include "study/result.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {

// Applies the rules and expectations, and gives the verdict.
void judge(Result& result, const Scenario& scenario);

}  // namespace verbatim::study
