// Counts how many selected rows have each value of a field.
#pragma once

#include "filter/selected_rows.h"

namespace nearkin {

// The ranks of some terms, and how many rows have each.
struct TermCounts {
  std::vector<uint32_t> ranks, counts;
};

// Of the terms that start with `prefix`, those that a selected row has.
TermCounts count_terms(const SelectedRows& rows, const Postings& postings,
                       const std::string& prefix);

}  // namespace nearkin
