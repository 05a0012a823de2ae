#include "filter/postings.h"

namespace nearkin {

uint32_t Postings::rank(std::string_view term, Range among) const {
  return among.partition_point([&](uint32_t rank) { return (*terms_)[rank] < term; });
}

// The searches of a batch take their steps together, so that they wait for memory together.
std::vector<uint32_t> Postings::find(std::span<const std::string> wanted, Range among) const {
  constexpr size_t kBatch = 32;
  std::vector<uint32_t> ranks;
  for (size_t first = 0; first < wanted.size() && among.size(); first += kBatch) {
    const size_t count = std::min(kBatch, wanted.size() - first);
    uint32_t lows[kBatch];
    std::string_view middles[kBatch];
    std::fill_n(lows, count, among.first);
    for (size_t left = among.size(); left > 1; left -= left / 2) {
      for (size_t i = 0; i < count; i++) {
        middles[i] = (*terms_)[lows[i] + left / 2];
        __builtin_prefetch(middles[i].data());
      }
      for (size_t i = 0; i < count; i++) lows[i] += (middles[i] <= wanted[first + i]) * (left / 2);
    }
    for (size_t i = 0; i < count; i++) {
      if ((*terms_)[lows[i]] == wanted[first + i]) ranks.push_back(lows[i]);
    }
  }
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  return ranks;
}

Run Postings::rows_of(Range terms) const {
  const Range places{starts_->at<uint32_t>(terms.first), starts_->at<uint32_t>(terms.end)};
  if (places.first > places.end) throw Damaged("the postings are out of order");
  return {positions_.get(), places};
}

const Column* Postings::column(const std::string& prefix, Allowance& allowance) const {
  {
    const std::lock_guard held(mutex_);
    if (const auto found = columns_.find(prefix); found != columns_.end()) return &found->second;
  }
  const Range all{0, uint32_t(terms_->size())};
  const uint32_t first = rank(prefix, all);
  if (first == all.end || !(*terms_)[first].starts_with(prefix)) return nullptr;
  auto is_inside = [&](uint32_t rank) { return (*terms_)[rank].starts_with(prefix); };
  const Range terms{first, Range{first, all.end}.partition_point(is_inside)};
  allowance.spend(4 * rows_of(terms).size());
  Column built(terms, [&](uint32_t rank) { return rows_of({rank, rank + 1}); }, rows_);
  const std::lock_guard held(mutex_);
  return &columns_.try_emplace(prefix, std::move(built)).first->second;
}

}  // namespace nearkin
