// Scores every selected row on its stored vector.
#pragma once

#include <span>

#include "search/nearest.h"

namespace nearkin {

// One query per entry of `nearest`, each of unit length under cosine. Returns how many rows
// it scored.
size_t score_exactly(const Selection& selection, int32_t number, Metric metric,
                     const float* queries, std::span<Nearest> nearest);

}  // namespace nearkin
