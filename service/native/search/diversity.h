// Maximal marginal relevance: rows that are near the query, and far from each other.
#pragma once

#include <span>

#include "model/model.h"

namespace nearkin {

// Chooses up to k candidates, and returns their numbers in the order chosen. `distances` are from
// the query, and rise. The first choice is the nearest; each later one has the greatest
//
//   diversity * (distance to the nearest row chosen) - (1 - diversity) * (distance to the query)
//
// and a tie goes to the earlier candidate. If `is_squared`, so are all those distances.
std::vector<uint32_t> diversify(Metric metric, const float* vectors, size_t dimension,
                                std::span<const float> distances, size_t k, float diversity,
                                bool is_squared);

}  // namespace nearkin
