#include "model/centres.h"

#include <algorithm>

namespace nearkin {

Centres::Centres(Metric metric, const float* values, size_t axes, size_t side,
                 std::vector<float> squares, std::vector<float> handicaps)
    : weight_(metric == Metric::kDot ? 1 : 2),
      side_(side),
      squares_(std::move(squares)),
      handicaps_(std::move(handicaps)),
      matrix_(values, side ? 2 * side : squares_.size(), axes) {}

void Centres::rank(const float* rotated, float square, Ranks& ranks) const {
  const size_t count = squares_.size();
  ranks.bases.resize(round_up(count, kPanelWidth));
  ranks.keys.resize(ranks.bases.size());
  float *bases = ranks.bases.data(), *keys = ranks.keys.data();
  matrix_.multiply(rotated, side_ ? keys : bases);  // keys is free until below
  for (size_t i = 0; i < side_; i++) {
    for (size_t j = 0; j < side_; j++) bases[i * side_ + j] = keys[i] + keys[side_ + j];
  }
  const float *squares = squares_.data(), *handicaps = handicaps_.data(), weight = weight_;
  for (size_t i = 0; i < count; i++) bases[i] = square + squares[i] - weight * bases[i];
  for (size_t i = 0; i < count; i++) keys[i] = bases[i] + handicaps[i];
  std::fill(keys + count, keys + ranks.keys.size(), kInfinity);
}

}  // namespace nearkin
