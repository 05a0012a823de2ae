#include "sparse/plan.h"

#include <cmath>

#include "sparse/max_score.h"

namespace nearkin {
namespace {

using WeightedTerm = std::pair<uint64_t, double>;

std::vector<WeightedTerm> distinct_terms(std::span<const uint64_t> terms,
                                         std::span<const float> weights) {
  std::vector<WeightedTerm> given(terms.size()), distinct;
  for (size_t i = 0; i < terms.size(); i++) given[i] = {terms[i], weights[i]};
  std::ranges::sort(given);
  distinct.reserve(given.size());
  for (const auto& [term, weight] : given) {
    if (distinct.empty() || distinct.back().first != term) distinct.emplace_back(term, 0);
    distinct.back().second += weight;
  }
  return distinct;
}

}  // namespace

SparsePlan::SparsePlan(std::vector<std::shared_ptr<const SegmentView>> segments,
                       std::vector<std::shared_ptr<const Corpus>> corpora, bool by_rarity)
    : segments_(std::move(segments)), corpora_(std::move(corpora)), by_rarity_(by_rarity) {
  if (segments_.size() != corpora_.size()) throw std::invalid_argument("a corpus is missing");
  size_t total_length = 0;
  for (const auto& corpus : corpora_) {
    rows_ += corpus ? corpus->rows() : 0;
    total_length += corpus ? corpus->total_length() : 0;
  }
  mean_length_ = rows_ ? 1. * total_length / rows_ : 1;
}

std::optional<Answer> SparsePlan::search(const Selected& selected, std::span<const uint64_t> terms,
                                         std::span<const float> weights, size_t k,
                                         size_t most_postings) const {
  const size_t count = segments_.size();
  if (!k || terms.size() != weights.size() || selected.segments.size() != count) {
    throw std::invalid_argument("k must be positive, each term weighted and each segment selected");
  }
  std::vector<std::vector<WeightedPostings>> found(count);
  for (size_t i = 0; i < count; i++) {
    if (!corpora_[i]) continue;
    found[i].reserve(terms.size());
    for (size_t step = 0; step < SparseField::kPrefetchSteps; step++) {
      for (const uint64_t term : terms) corpora_[i]->field().prefetch(term, step);
    }
  }
  std::vector<PostingRange> ranges(count);
  size_t postings = 0;
  for (auto [term, weight] : distinct_terms(terms, weights)) {
    size_t having = 0;
    for (size_t i = 0; i < count; i++) {
      if (!corpora_[i]) continue;
      ranges[i] = corpora_[i]->find(term);
      if ((postings += ranges[i].size()) > most_postings) return {};
      if (by_rarity_) having += corpora_[i]->count_live(ranges[i]);
    }
    if (by_rarity_) weight *= std::log((rows_ + 1.) / (having + .5));
    for (size_t i = 0; i < count; i++) {
      if (ranges[i].size()) found[i].push_back({ranges[i], float(weight)});
    }
  }

  std::vector<Selection> selections;
  selections.reserve(count);
  for (size_t i = 0; i < count; i++) selections.emplace_back(segments_[i], selected.segments[i]);
  Nearest nearest(selections, k, {});
  Work work;
  for (size_t i = 0; i < count; i++) {
    if (found[i].empty() || !selections[i].count) continue;
    work.scanned += score_postings(*corpora_[i], found[i], mean_length_, selections[i], i, nearest);
  }
  return Answer{std::move(nearest).sorted(), work};
}

}  // namespace nearkin
