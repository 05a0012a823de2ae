#include "search/fusion.h"

#include <algorithm>

namespace nearkin {
namespace {

// The last row of a head gets 1 / (1 + kFalloff) of what the first does.
constexpr double kFalloff = 3;

// What one part gives to one row.
struct Share {
  int64_t address;
  double score;
  bool is_in_head, is_to_rank;
};

void add_shares(const FusedPart& part, std::vector<Share>& shares) {
  const std::vector<float>& head = part.head.second;
  const double best = head.empty() ? 0 : head.front();
  const double last = head.empty() ? 0 : head.back();
  const double end = part.ends_at_zero ? std::max(last, 0.) : last;
  const double spread = end > best ? end - best : 1;
  auto add = [&](const Ranking& ranking, bool is_in_head, bool is_to_rank) {
    const auto& [addresses, distances] = ranking;
    for (size_t i = 0; i < distances.size(); i++) {
      const double behind = std::max(0., distances[i] - best) / spread;
      const double score = part.weight / (1 + kFalloff * behind);
      shares.push_back({addresses.at(i), score, is_in_head, is_to_rank});
    }
  };
  add(part.head, true, !part.rows);
  if (part.rows) add(*part.rows, false, true);
}

}  // namespace

Ranking fuse(std::span<const FusedPart> parts, std::span<const Texts* const> ids, size_t k) {
  std::vector<Share> shares;
  for (const FusedPart& part : parts) add_shares(part, shares);
  std::ranges::stable_sort(shares, {}, &Share::address);

  std::vector<std::pair<float, int64_t>> fused;  // each a distance and an address
  fused.reserve(shares.size());
  for (auto share = shares.begin(); share != shares.end();) {
    const int64_t address = share->address;
    double sum = 0, most = -1;
    for (; share != shares.end() && share->address == address; share++) {
      if (share->is_in_head) sum += share->score;
      if (share->is_to_rank) most = std::max(most, share->score);
    }
    if (size_t(address >> 32) >= ids.size()) throw std::invalid_argument("a row has no segment");
    if (most >= 0) fused.emplace_back(-std::max(sum, most), address);
  }

  auto id = [&](int64_t address) { return (*ids[address >> 32])[uint32_t(address)]; };
  const auto end = fused.begin() + std::min(k, fused.size());
  std::partial_sort(fused.begin(), end, fused.end(), [&](const auto& a, const auto& b) {
    return a.first != b.first ? a.first < b.first : id(a.second) < id(b.second);
  });
  Ranking best;
  for (const auto& [distance, address] : std::span(fused.begin(), end)) {
    best.first.push_back(address);
    best.second.push_back(distance);
  }
  return best;
}

}  // namespace nearkin
