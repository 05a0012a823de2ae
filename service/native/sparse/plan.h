// A search of one namespace's text, or of its sparse vectors of one name, ready for any query.
#pragma once

#include <optional>

#include "filter/selector.h"
#include "search/plan.h"
#include "sparse/corpus.h"

namespace nearkin {

class SparsePlan {
 public:
  // Each segment has its corpus, or null if it has no rows of the namespace. `by_rarity` multiplies
  // each term's weight by its inverse document frequency in all the corpora together.
  SparsePlan(std::vector<std::shared_ptr<const SegmentView>> segments,
             std::vector<std::shared_ptr<const Corpus>> corpora, bool by_rarity);

  // The best k of the selected rows that have any of the terms, each with its score negated as the
  // distance. The weights of a repeated term add up. It gives up if the terms have more postings
  // than `most_postings`.
  std::optional<Answer> search(const Selected& selected, std::span<const uint64_t> terms,
                               std::span<const float> weights, size_t k,
                               size_t most_postings) const;

 private:
  std::vector<std::shared_ptr<const SegmentView>> segments_;
  std::vector<std::shared_ptr<const Corpus>> corpora_;
  bool by_rarity_;
  size_t rows_ = 0;
  float mean_length_;
};

}  // namespace nearkin
