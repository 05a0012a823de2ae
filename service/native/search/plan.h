// A search that is ready for any query: which rows to score exactly, and which to probe.
#pragma once

#include "filter/selector.h"
#include "search/probe.h"

namespace nearkin {

// What one query found.
struct Answer {
  std::vector<Hit> hits;  // by distance, then id
  Work work;
};

class Plan {
 public:
  // Selections that no probe names are scored exactly.
  Plan(Metric metric, size_t dimension, size_t k, std::vector<Selection> selections,
       std::vector<Probe> probes);

  // The same search, of these rows of each of its segments.
  Plan narrowed(const Selected& selected) const;

  size_t k() const { return k_; }
  size_t dimension() const { return dimension_; }
  const SegmentView& segment_of(RowAddress row) const {
    return *selections_[row.selection].segment;
  }

  // `left_out` has equally many addresses for each query: the rows to search without.
  std::vector<Answer> search(const float* queries, size_t count,
                             std::span<const RowAddress> left_out) const;

 private:
  Metric metric_;
  size_t dimension_, k_;
  std::vector<Selection> selections_;
  std::vector<Probe> probes_;
  std::vector<uint32_t> exact_;
};

}  // namespace nearkin
