#include "model/matrix.h"

#include <algorithm>
#include <cmath>

#include "kernels/dispatch.h"

namespace nearkin {

ByteMatrix::ByteMatrix(const float* values, size_t outputs, size_t inputs)
    : weights_(round_up(outputs, kPanelWidth) * round_up(inputs, 4), 128),
      input_scales_(inputs),
      output_scales_(round_up(outputs, kPanelWidth)) {
  for (size_t o = 0; o < outputs; o++) {
    for (size_t i = 0; i < inputs; i++) {
      input_scales_[i] = std::max({input_scales_[i], std::abs(values[o * inputs + i]), 1e-20f});
    }
  }
  const size_t quads = round_up(inputs, 4) / 4;
  std::vector<float> column(inputs);
  for (size_t o = 0; o < outputs; o++) {
    float largest = 1e-20f;
    for (size_t i = 0; i < inputs; i++) {
      column[i] = values[o * inputs + i] / input_scales_[i];
      largest = std::max(largest, std::abs(column[i]));
    }
    output_scales_[o] = largest / 127;
    uint8_t* weights = &weights_[o / kPanelWidth * quads * 256 + o % kPanelWidth * 4];
    for (size_t i = 0; i < inputs; i++) {
      weights[i / 4 * 256 + i % 4] = uint8_t(column[i] / output_scales_[o] + 128.5f);
    }
  }
}

void ByteMatrix::multiply(const float* input, float* out) const {
  thread_local std::vector<int16_t> rounded_storage;
  thread_local Buffer<int32_t> sums_storage;
  const size_t inputs = input_scales_.size(), outputs = padded_outputs();
  if (rounded_storage.size() < inputs + 3) rounded_storage.resize(inputs + 3);
  if (sums_storage.size() < outputs) sums_storage.resize(outputs);
  int16_t* rounded = rounded_storage.data();
  int32_t* sums = sums_storage.data();

  // No input exceeds the norm, and no sum 127 * sqrt(inputs) times the norm. The weights past the
  // last input are zero, so it does not matter what they meet.
  const float unit = kernels().round_to_words(input, input_scales_.data(), inputs, rounded);
  kernels().multiply(rounded, round_up(inputs, 4) / 4, weights_.data(), outputs / kPanelWidth,
                     sums);
  const float* output_scales = output_scales_.data();
  for (size_t o = 0; o < outputs; o++) out[o] = sums[o] * unit * output_scales[o];
}

}  // namespace nearkin
