// A matrix rounded to bytes, with a scale per row and per column. A query multiplies by the
// rotation and the centroids, and reading them is what that costs.
#pragma once

#include <cstdint>

#include "buffer.h"

namespace nearkin {

class ByteMatrix {
 public:
  // `values` is [output][input].
  ByteMatrix(const float* values, size_t outputs, size_t inputs);

  size_t padded_outputs() const { return output_scales_.size(); }
  size_t bytes() const { return weights_.size(); }

  // Writes padded_outputs() values, zero past the real ones.
  void multiply(const float* input, float* out) const;

 private:
  Buffer<uint8_t> weights_;
  std::vector<float> input_scales_, output_scales_;
};

}  // namespace nearkin
