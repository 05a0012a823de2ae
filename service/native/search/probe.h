// One query through the segments of one model: choose lists, scan their codes, rerank.
#pragma once

#include "search/stopping.h"

namespace nearkin {

// The part of a plan that is answered from codes.
struct Probe {
  std::shared_ptr<const Model> model;
  std::vector<uint32_t> selections;
  Effort effort;
};

// How many rows a probe has to choose from.
struct ListRows {
  ListRows(const Probe& probe, const std::vector<Selection>& selections);

  Buffer<float> per_list;  // selected rows, padded as Lookup::keys is
  size_t selected = 0, stored = 0;
};

void run_probe(const Probe& probe, const ListRows& rows, const std::vector<Selection>& selections,
               const float* query, Nearest& nearest, Work& work);

}  // namespace nearkin
