// Points that a query ranks all at once: the centroids of a few lists, or the centres of groups.
#pragma once

#include "kernels/kernels.h"
#include "model/matrix.h"

namespace nearkin {

// What a query makes of some centres. Both are padded to whole blocks, the keys with infinity.
struct Ranks {
  Buffer<float> bases;  // each centre's own estimate
  Buffer<float> keys;   // which decide the order of visits
};

class Centres {
 public:
  // `values` is [row][axis]. If `side` is 0 each row is a centre. Otherwise centre i × side + j is
  // the sum of rows i and side + j. A key is a base plus a handicap.
  Centres(Metric metric, const float* values, size_t axes, size_t side, std::vector<float> squares,
          std::vector<float> handicaps);

  void rank(const float* rotated, float square, Ranks& ranks) const;

 private:
  float weight_;  // of the inner product in an estimate
  size_t side_;
  std::vector<float> squares_, handicaps_;
  ByteMatrix matrix_;
};

}  // namespace nearkin
