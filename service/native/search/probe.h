// Queries through the segments of one model: choose lists, scan their codes, rerank.
#pragma once

#include "search/stopping.h"

namespace nearkin {

// The part of a plan that is answered from codes.
struct Probe {
  std::shared_ptr<const Model> model;
  std::vector<uint32_t> selections;
  Effort effort;
};

// There is one query for each entry of `nearest` and of `work`.
void run_probe(const Probe& probe, const std::vector<Selection>& selections, const float* queries,
               std::span<Nearest> nearest, std::span<Work> work);

}  // namespace nearkin
