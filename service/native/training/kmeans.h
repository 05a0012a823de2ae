// The two halves of a k-means step, over every slice of the columns at once.
#pragma once

#include <cstdint>
#include <vector>

#include "buffer.h"

namespace nearkin {

// Slice j spans the columns from bounds[j] to bounds[j + 1]. Plain k-means is the case of one
// slice.
class Assigner {
 public:
  // `centres` is [centre][column]: each slice's codebook, side by side.
  Assigner(const float* centres, size_t count, std::vector<uint32_t> bounds);

  size_t columns() const { return bounds_.back(); }
  size_t slices() const { return bounds_.size() - 1; }

  // [row][slice]: the nearest centre.
  std::vector<uint32_t> assign(const float* rows, size_t count) const;

 private:
  std::vector<uint32_t> bounds_;
  size_t padded_;
  Buffer<float> panels_, lifts_;
};

// [centre][column]: the sum of the rows assigned to each centre.
std::vector<double> sum_by_centre(const float* rows, const uint32_t* assigned, size_t count,
                                  const std::vector<uint32_t>& bounds, size_t centres);

// [row][column]: the centres that each row is assigned to, side by side.
std::vector<float> reconstruct(const float* centres, size_t centre_count, const uint32_t* assigned,
                               size_t count, const std::vector<uint32_t>& bounds);

}  // namespace nearkin
