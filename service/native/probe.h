// One query through the segments of one model: choose lists, scan their codes, rerank.
#pragma once

#include "part.h"

namespace nearkin {

// How hard to look. Calibration finds the `reach` and `doubt` that meet a recall target; both adapt
// to the query, since they are measured against its k-th best distance so far.
struct Effort {
  // Lists are visited nearest first, while log(centroid's distance / k-th distance) plus a term
  // that grows with the selected rows already scanned stays under this.
  float reach;
  // A row is reranked if it could be among the k nearest, its estimate being off by this many
  // standard deviations.
  float doubt;
  size_t least_lists;
  // If positive, this many rows are reranked whatever the doubt. With 0 the estimates are returned,
  // and the rows in doubt, through the scan's rounding alone, are estimated again without it.
  int64_t rerank;
};

struct Probe {
  std::shared_ptr<const Model> model;
  std::vector<uint32_t> selections;
  Effort effort;
  float rows_per_list;  // live rows, whether or not they match the filter
};

void run_probe(const Probe& probe, const std::vector<Selection>& selections, const float* query,
               Nearest& nearest, Work& work);

}  // namespace nearkin
