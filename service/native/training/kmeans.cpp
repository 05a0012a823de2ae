#include "training/kmeans.h"

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "kernels/dispatch.h"

namespace nearkin {
namespace {

// Calls visit(index among the rows' values, index among the centres' values).
template <class Visit>
void for_each_value(const uint32_t* assigned, size_t count, const std::vector<uint32_t>& bounds,
                    size_t centres, Visit visit) {
  const size_t columns = bounds.back();
  for (size_t row = 0; row < count; row++) {
    for (size_t slice = 0; slice + 1 < bounds.size(); slice++) {
      const size_t centre = *assigned++, end = bounds[slice + 1];
      if (centre >= centres) throw std::out_of_range("no such centre");
      for (size_t c = bounds[slice]; c < end; c++) visit(row * columns + c, centre * columns + c);
    }
  }
}

}  // namespace

Assigner::Assigner(const float* centres, size_t count, std::vector<uint32_t> bounds)
    : bounds_(std::move(bounds)),
      padded_(round_up(count, kPanelWidth)),
      panels_(padded_ * columns()),
      lifts_(padded_ * slices(), -std::numeric_limits<float>::infinity()) {
  for (size_t slice = 0; slice < slices(); slice++) {
    const size_t first = bounds_[slice], width = bounds_[slice + 1] - first;
    for (size_t centre = 0; centre < count; centre++) {
      const size_t within = centre % kPanelWidth;
      float square = 0;
      for (size_t axis = 0; axis < width; axis++) {
        const float value = centres[centre * columns() + first + axis];
        panels_[first * padded_ + (centre - within) * width + axis * kPanelWidth + within] = value;
        square += value * value;
      }
      lifts_[slice * padded_ + centre] = -square / 2;
    }
  }
}

std::vector<uint32_t> Assigner::assign(const float* rows, size_t count) const {
  constexpr size_t kChunkRows = 64;  // rows that stay in cache while the slices take turns
  std::vector<uint32_t> assigned(count * slices());
  for (size_t row = 0; row < count; row += kChunkRows) {
    const size_t chunk = std::min(kChunkRows, count - row);
    for (size_t slice = 0; slice < slices(); slice++) {
      const size_t first = bounds_[slice];
      uint32_t nearest[kChunkRows];
      kernels().nearest(rows + row * columns() + first, chunk, columns(),
                        bounds_[slice + 1] - first, panels_.data() + first * padded_,
                        &lifts_[slice * padded_], padded_ / kPanelWidth, nearest);
      for (size_t i = 0; i < chunk; i++) assigned[(row + i) * slices() + slice] = nearest[i];
    }
  }
  return assigned;
}

std::vector<double> sum_by_centre(const float* rows, const uint32_t* assigned, size_t count,
                                  const std::vector<uint32_t>& bounds, size_t centres) {
  std::vector<double> sums(centres * bounds.back());
  for_each_value(assigned, count, bounds, centres,
                 [&](size_t in_rows, size_t in_centres) { sums[in_centres] += rows[in_rows]; });
  return sums;
}

std::vector<float> reconstruct(const float* centres, size_t centre_count, const uint32_t* assigned,
                               size_t count, const std::vector<uint32_t>& bounds) {
  std::vector<float> rows(count * bounds.back());
  for_each_value(assigned, count, bounds, centre_count,
                 [&](size_t in_rows, size_t in_centres) { rows[in_rows] = centres[in_centres]; });
  return rows;
}

}  // namespace nearkin
