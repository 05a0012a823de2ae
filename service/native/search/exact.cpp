#include "search/exact.h"

#include <cmath>

#include "kernels/dispatch.h"
#include "sums.h"

namespace nearkin {
namespace {

// From this many queries on, a matrix product that screens the rows beats scoring each pair.
constexpr size_t kScreenedFrom = 12;

// A lower bound on each pair's distance, from an inner product less its worst rounding error. The
// pairs that pass are scored directly, so the result is the same as with no screen.
class Screen {
 public:
  Screen(Metric metric, size_t dimension, const float* queries, size_t count)
      : metric_(metric),
        dimension_(dimension),
        error_((dimension + 16) * 0x1p-22f),
        panels_(round_up(count, kPanelWidth) * dimension),
        rows_(64 * dimension) {
    for (size_t q = 0; q < count; q++) {
      const float* query = queries + q * dimension;
      squares_.push_back(dot(query, query, dimension));
      const float length = metric == Metric::kDot ? length_of(q) : 1;
      float* column = &panels_[(q - q % kPanelWidth) * dimension + q % kPanelWidth];
      for (size_t i = 0; i < dimension; i++) column[i * kPanelWidth] = query[i] / length;
    }
  }

  void load(const DenseField& field, std::span<const uint32_t> positions) {
    loaded_ = positions.size();
    for (size_t i = 0; i < loaded_; i++) {
      float* row = &rows_[i * dimension_];
      const uint8_t* stored = field.vector(positions[i]);
      if (field.halves) {
        kernels().widen(reinterpret_cast<const uint16_t*>(stored), dimension_, row);
      } else {
        std::memcpy(row, stored, 4 * dimension_);
      }
      const float square = dot(row, row, dimension_);
      weights_[i] = metric_ == Metric::kL2    ? 2
                    : metric_ == Metric::kDot ? 1
                                              : inverse_length(square);
      biases_[i] = metric_ == Metric::kL2    ? square * (1 - error_)
                   : metric_ == Metric::kDot ? -error_ * std::sqrt(square)
                                             : 1 - error_;
    }
  }

  // Per loaded row, a bit for each of the panel's queries that it may be near enough to.
  void pass(size_t first, std::span<const Nearest> nearest, uint64_t* passed) const {
    float limits[kPanelWidth];
    std::fill_n(limits, kPanelWidth, -__builtin_inff());
    for (size_t q = first; q < std::min(first + kPanelWidth, nearest.size()); q++) {
      const float bound = nearest[q].bound();
      limits[q - first] = metric_ == Metric::kL2
                              ? bound * bound * (1 + error_) - squares_[q] * (1 - error_) + 1e-36f
                          : metric_ == Metric::kDot ? bound / length_of(q)
                                                    : bound;
    }
    kernels().screen(rows_.data(), loaded_, dimension_, &panels_[first * dimension_], weights_,
                     biases_, limits, passed);
  }

 private:
  float length_of(size_t q) const { return std::max(std::sqrt(squares_[q]), 1e-18f); }

  Metric metric_;
  size_t dimension_, loaded_ = 0;
  float error_;
  Buffer<float> panels_, rows_;
  std::vector<float> squares_;
  float weights_[64], biases_[64];
};

}  // namespace

size_t score_exactly(const Selection& selection, int32_t number, Metric metric,
                     const float* queries, std::span<Nearest> nearest) {
  const DenseField& field = selection.segment->dense;
  const Distance distance = kernels().distance[size_t(metric)][field.halves];
  auto score = [&](size_t q, uint32_t position, uint32_t ahead) {
    const float* query = queries + q * field.dimension;
    const float found =
        distance(query, field.vector(position), field.dimension, field.address(ahead));
    nearest[q].offer({found, {position, number}});
  };

  size_t scored = 0;
  // The kernel and the processor read ahead by themselves where the rows are close together.
  auto fetch_if_scattered = [&](std::span<const uint32_t> positions) {
    scored += positions.size();
    const bool is_scattered = positions.back() - positions.front() >= 2 * positions.size();
    if (is_scattered) field.prefetch_vectors(positions.data(), positions.size());
    return is_scattered;
  };
  if (nearest.size() < kScreenedFrom) {
    const size_t ahead = field.rows_ahead();
    selection.for_each_chunk([&](std::span<const uint32_t> positions) {
      const size_t last = positions.size() - 1;
      if (fetch_if_scattered(positions)) {
        for (size_t i = 0; i < std::min(ahead, last); i++)
          prefetch(field.address(positions[i]), field.vector_bytes());
      }
      for (size_t i = 0; i <= last; i++) {
        for (size_t q = 0; q < nearest.size(); q++)
          score(q, positions[i], positions[std::min(i + ahead, last)]);
      }
    });
    return scored;
  }
  Screen screen(metric, field.dimension, queries, nearest.size());
  selection.for_each_chunk([&](std::span<const uint32_t> positions) {
    fetch_if_scattered(positions);
    screen.load(field, positions);
    for (size_t first = 0; first < nearest.size(); first += kPanelWidth) {
      uint64_t passed[64];
      screen.pass(first, nearest, passed);
      for (size_t i = 0; i < positions.size(); i++) {
        for (uint64_t bits = passed[i]; bits; bits &= bits - 1) {
          score(first + std::countr_zero(bits), positions[i], positions[i]);
        }
      }
    }
  });
  return scored;
}

}  // namespace nearkin
