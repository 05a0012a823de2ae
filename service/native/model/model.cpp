#include "model/model.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/dispatch.h"
#include "sums.h"

namespace nearkin {
namespace {

// How far a list's spread moves it in the order of visits. A wide list holds rows further from a
// query, but also rows with a larger inner product.
constexpr float kSpreadPenalty = 0.15f, kSpreadBonus = 0.12f;

constexpr float kTightRadius = 0.75f;  // as a share of the typical

// A ByteMatrix's error, relative to its weights.
constexpr float kByteError = 0.01f;

}  // namespace

Model::Model(const ModelArrays& arrays)
    : metric_(arrays.metric),
      axis_count_(arrays.axis_count),
      side_(arrays.side),
      scale_(arrays.scale),
      noise_(arrays.noise),
      shift_(arrays.shift),
      gain_(arrays.gain),
      mean_(arrays.mean, arrays.mean + arrays.dimension),
      radii_(arrays.radii, arrays.radii + arrays.lists),
      centroids_(arrays.centroids, side_ ? 2 * side_ : lists(), axis_count_),
      axes_(arrays.axes, axis_count_, arrays.dimension),
      fine_centroids_(arrays.centroids,
                      arrays.centroids + (side_ ? 2 * side_ : lists()) * axis_count_),
      codebook_sets_(arrays.codebook_sets),
      set_of_list_(arrays.set_of_list) {
  for (size_t list = 0; list < lists(); list++) {
    auto along = [&](size_t row) {
      return along_centroid(list, &fine_centroids_[row * axis_count_]);
    };
    centroid_squares_.push_back(side_ ? along(list / side_) + along(side_ + list % side_)
                                      : along(list));
    const float radius = radii_[list];
    list_handicaps_.push_back(metric_ == Metric::kDot ? -kSpreadBonus * radius
                                                      : kSpreadPenalty * radius * radius);
  }
  typical_radius_ = std::sqrt(dot(radii_.data(), radii_.data(), lists()) / lists());
  for (uint32_t list = 0; list < lists(); list++) {
    if (radii_[list] < kTightRadius * typical_radius_) tight_lists_.push_back(list);
  }
  const float squares = sum_of(lists(), [&](size_t list) { return centroid_squares_[list]; });
  typical_centroid_ = std::sqrt(std::max(squares, 0.f) / lists());
}

void Model::prepare(const float* query, Lookup& lookup) const {
  enter_space(query, lookup);
  lookup.square = dot(lookup.query.data(), lookup.query.data(), dimension());
  lookup.rotated.resize(axes_.padded_outputs());
  axes_.multiply(lookup.query.data(), lookup.rotated.data());
  const float coded = dot(lookup.rotated.data(), lookup.rotated.data(), axis_count_);
  lookup.uncoded = axis_count_ < dimension() ? std::max(lookup.square - coded, 0.f) : 0;
  rank_lists(lookup);
  lookup.codebooks = nullptr, lookup.rounding = 0;
}

float Model::along_centroid(size_t list, const float* rotated) const {
  auto along = [&](size_t row) {
    return dot(rotated, &fine_centroids_[row * axis_count_], axis_count_);
  };
  return side_ ? along(list / side_) + along(side_ + list % side_) : along(list);
}

float Model::estimate_finely(size_t list, const uint8_t* record, Lookup& lookup) const {
  open(list, lookup);
  uint32_t correction;
  std::memcpy(&correction, record, 4);
  const float offset = std::bit_cast<float>(correction & ~kScaleMask);
  const float scale =
      std::bit_cast<float>(((correction & kScaleMask) << kScaleShift) + kSmallestScaleBits);
  const float product = along_centroid(list, lookup.rotated.data()) +
                        scale * lookup.codebooks->sum_finely(record + 4, lookup.tables);
  if (metric_ == Metric::kDot) return offset - product;
  return lookup.square + centroid_squares_[list] + offset - 2 * product;
}

void Model::enter_space(const float* query, Lookup& lookup) const {
  const size_t count = dimension();
  lookup.query.resize(count);
  float* inside = lookup.query.data();
  if (metric_ == Metric::kDot) {
    const float length = std::max(std::sqrt(dot(query, query, count)), 1e-18f);
    for (size_t i = 0; i < count; i++) inside[i] = query[i] / length;
    lookup.unit = length * scale_;
    lookup.origin = -dot(query, mean_.data(), count);
    return;
  }
  const float inverse = 1 / scale_, *mean = mean_.data();
  for (size_t i = 0; i < count; i++) {
    inside[i] = std::min(std::max((query[i] - mean[i]) * inverse, -kLargestValue), kLargestValue);
  }
  lookup.unit = scale_ * scale_ / (metric_ == Metric::kCosine ? 2 : 1);
  lookup.origin = 0;
}

void Model::rank_lists(Lookup& lookup) const {
  lookup.bases.resize(round_up(lists(), kPanelWidth));
  lookup.keys.resize(lookup.bases.size());
  float *bases = lookup.bases.data(), *keys = lookup.keys.data();
  centroids_.multiply(lookup.rotated.data(), side_ ? keys : bases);  // keys is free until below
  for (size_t i = 0; i < side_; i++) {
    for (size_t j = 0; j < side_; j++) bases[i * side_ + j] = keys[i] + keys[side_ + j];
  }
  const float square = lookup.square;
  const float *squares = centroid_squares_.data(), *handicaps = list_handicaps_.data();
  const size_t count = lists();
  if (metric_ == Metric::kDot) {
    for (size_t list = 0; list < count; list++) bases[list] = -bases[list];
  } else {
    for (size_t list = 0; list < count; list++) {
      bases[list] = square + squares[list] - 2 * bases[list];
    }
  }
  for (size_t list = 0; list < count; list++) keys[list] = bases[list] + handicaps[list];
  std::fill(keys + count, keys + lookup.keys.size(), std::numeric_limits<float>::infinity());
}

void Model::fill_tables(const Codebooks& codebooks, Lookup& lookup) const {
  codebooks.fill(lookup.rotated.data(), lookup.tables);
  const float weight = metric_ == Metric::kDot ? 1 : 2, step = lookup.tables.step;
  const float from_centroids = kByteError * typical_centroid_;
  const float variance = step * step * codebooks.slices() / 12 +
                         from_centroids * from_centroids * lookup.square / axis_count_;
  lookup.codebooks = &codebooks;
  lookup.step = weight * step;
  lookup.bias = -128.f * codebooks.slices() * lookup.step;
  lookup.rounding = std::max(lookup.rounding, weight * std::sqrt(variance));
}

float Model::distance_of(float estimate, const Lookup& lookup) const {
  const double value = lookup.origin + lookup.unit * (shift_ + double(gain_) * estimate);
  const double largest = std::numeric_limits<float>::max();
  if (metric_ == Metric::kDot) return std::clamp(value, -largest, largest);
  return metric_ == Metric::kL2 ? std::sqrt(std::max(value, 0.0)) : std::clamp(value, 0.0, 2.0);
}

float Model::estimate_of(float distance, const Lookup& lookup) const {
  return ((metric_ == Metric::kL2 ? distance * distance : distance) - lookup.origin) / lookup.unit;
}

}  // namespace nearkin
