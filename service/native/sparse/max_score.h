// The best rows of one segment for some weighted terms, by block-max MaxScore. The result is exact.
#pragma once

#include "search/nearest.h"
#include "sparse/corpus.h"

namespace nearkin {

struct WeightedPostings {
  PostingRange postings;  // as the corpus found them, and not empty
  float weight;
};

// Offers `nearest` the selected rows that have any of the terms and could be among its best, each
// with its score negated as the distance. `mean_length` is that of the whole search, in text.
// Returns how many postings were scored.
size_t score_postings(const Corpus& corpus, std::span<const WeightedPostings> terms,
                      float mean_length, const Selection& selection, int32_t number,
                      Nearest& nearest);

}  // namespace nearkin
