#include "model/model.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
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

float offset_of(uint32_t correction) { return std::bit_cast<float>(correction & ~kScaleMask); }

}  // namespace

Model::Model(const ModelArrays& arrays)
    : metric_(arrays.metric),
      axis_count_(arrays.axis_count),
      side_(arrays.side),
      entries_per_row_(arrays.entries_per_row),
      code_bytes_(arrays.codebook_sets[0]->code_bytes()),
      scale_(arrays.scale),
      noise_(arrays.noise),
      shift_(arrays.shift),
      gain_(arrays.gain),
      typical_radius_(std::sqrt(dot(arrays.radii, arrays.radii, arrays.lists) / arrays.lists)),
      mean_(arrays.mean, arrays.mean + arrays.dimension),
      axes_(arrays.axes, axis_count_, arrays.dimension),
      tight_lists_(arrays.lists / 64 + 2),
      fine_centroids_(arrays.centroids,
                      arrays.centroids + (side_ ? 2 * side_ : arrays.lists) * axis_count_),
      codebook_sets_(arrays.codebook_sets),
      set_of_list_(arrays.set_of_list) {
  std::vector<float> squares, handicaps;
  double all_squares = 0;
  for (size_t list = 0; list < arrays.lists; list++) {
    auto along = [&](size_t row) {
      return along_centroid(list, &fine_centroids_[row * axis_count_]);
    };
    const float square = side_ ? along(list / side_) + along(side_ + list % side_) : along(list);
    const float radius = arrays.radii[list];
    all_squares += square;
    squares.push_back(metric_ == Metric::kDot ? 0 : square);
    handicaps.push_back(handicap(radius));
    lists_.push_back({radius, squares.back(), 0});
    tight_lists_[list / 64] |= uint64_t(radius < kTightRadius * typical_radius_) << list % 64;
  }
  typical_centroid_ = std::sqrt(std::max(all_squares, 0.) / lists());
  if (arrays.groups) {
    round_centroids();
    code_groups(*arrays.groups);
  } else {
    centres_.emplace(metric_, arrays.centroids, axis_count_, side_, squares, handicaps);
  }
}

float Model::handicap(float radius) const {
  return metric_ == Metric::kDot ? -kSpreadBonus * radius : kSpreadPenalty * radius * radius;
}

void Model::round_centroids() {
  const size_t width = round_up(axis_count_, 16);
  axis_scales_.assign(width, 1e-20f), centroid_bytes_.resize(lists() * width);
  for (size_t i = 0; i < fine_centroids_.size(); i++) {
    float& scale = axis_scales_[i % axis_count_];
    scale = std::max(scale, std::abs(fine_centroids_[i]));
  }
  for (size_t list = 0; list < lists(); list++) {
    auto scaled = [&](size_t a) {
      return fine_centroids_[list * axis_count_ + a] / axis_scales_[a];
    };
    float largest = 1e-20f;
    for (size_t a = 0; a < axis_count_; a++) largest = std::max(largest, std::abs(scaled(a)));
    lists_[list].byte_scale = largest / 127;
    for (size_t a = 0; a < axis_count_; a++) {
      centroid_bytes_[list * width + a] = std::lrint(scaled(a) / largest * 127);
    }
  }
}

// Each list's handicap goes into its record's offset, so that a scan gives the lists' keys.
void Model::code_groups(Groups groups) {
  const size_t record_bytes = this->record_bytes();
  std::vector<float> squares, handicaps;
  for (size_t group = 0; group + 1 < groups.starts.size(); group++) {
    const float* centre = &groups.centres[group * axis_count_];
    const size_t first = groups.starts[group], end = groups.starts[group + 1];
    float spread = 0;
    for (size_t list = first; list < end; list++) {
      const float* centroid = &fine_centroids_[list * axis_count_];
      spread +=
          sum_of(axis_count_, [&](size_t a) { return std::pow(centroid[a] - centre[a], 2.f); });
      uint32_t correction;
      std::memcpy(&correction, &groups.records[list * record_bytes], 4);
      const float offset = offset_of(correction) + handicap(radius(list));
      correction = (std::bit_cast<uint32_t>(offset) & ~kScaleMask) | (correction & kScaleMask);
      std::memcpy(&groups.records[list * record_bytes], &correction, 4);
    }
    squares.push_back(metric_ == Metric::kDot ? 0 : dot(centre, centre, axis_count_));
    handicaps.push_back(handicap(std::sqrt(spread / std::max<size_t>(end - first, 1))));
  }
  centres_.emplace(metric_, groups.centres.data(), axis_count_, 0, squares, handicaps);
  auto blocks = std::make_shared<std::vector<uint8_t>>(
      Codes::pack(groups.records.data(), record_bytes, groups.starts));
  groups_ =
      std::make_unique<Codes>(std::make_shared<Region>(blocks->data(), blocks->size(), blocks),
                              groups.starts, record_bytes, 1, nullptr, nullptr);
}

void Model::prepare(const float* query, Lookup& lookup) const {
  thread_local Buffer<float> inside;
  if (inside.size() < dimension()) inside.resize(dimension());
  enter_space(query, inside.data(), lookup);
  lookup.square = dot(inside.data(), inside.data(), dimension());
  lookup.rotated.resize(axes_.padded_outputs());
  float* rotated = lookup.rotated.data();
  axes_.multiply(inside.data(), rotated);
  const float coded = dot(rotated, rotated, axis_count_);
  lookup.uncoded = axis_count_ < dimension() ? std::max(lookup.square - coded, 0.f) : 0;
  centres_->rank(rotated, metric_ == Metric::kDot ? 0 : lookup.square, lookup.ranks);
  lookup.against_bytes.resize(axis_scales_.size());
  std::ranges::transform(axis_scales_, lookup.rotated, lookup.against_bytes.begin(),
                         std::multiplies());
  lookup.codebooks = nullptr, lookup.rounding = 0;
}

float Model::base(size_t list, const Lookup& lookup) const {
  if (!groups_) return lookup.ranks.bases[list];
  const size_t width = axis_scales_.size();
  const float product =
      lists_[list].byte_scale *
      kernels().dot_bytes(lookup.against_bytes.data(), &centroid_bytes_[list * width], width);
  return metric_ == Metric::kDot ? -product : lookup.square + lists_[list].square - 2 * product;
}

void Model::prefetch_base(size_t list) const {
  const size_t width = axis_scales_.size();
  __builtin_prefetch(&lists_[list]);
  prefetch(centroid_bytes_.data() + list * width, width);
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
  const float offset = offset_of(correction);
  const float scale =
      std::bit_cast<float>(((correction & kScaleMask) << kScaleShift) + kSmallestScaleBits);
  const float product = along_centroid(list, lookup.rotated.data()) +
                        scale * lookup.codebooks->sum_finely(record + 4, *lookup.tables);
  if (metric_ == Metric::kDot) return offset - product;
  return lookup.square + lists_[list].square + offset - 2 * product;
}

void Model::enter_space(const float* query, float* inside, Lookup& lookup) const {
  const size_t count = dimension();
  if (metric_ == Metric::kDot) {
    const float length = std::max(std::sqrt(dot(query, query, count)), 1e-18f);
    for (size_t i = 0; i < count; i++) inside[i] = query[i] * (1 / length);
    lookup.unit = length * scale_;
    lookup.origin = -dot(query, mean_.data(), count);
    return;
  }
  kernels().standardize(query, mean_.data(), 1 / scale_, kLargestValue, count, inside);
  lookup.unit = scale_ * scale_ / (metric_ == Metric::kCosine ? 2 : 1);
  lookup.origin = 0;
}

void Model::fill_tables(const Codebooks& codebooks, Lookup& lookup) const {
  codebooks.fill(lookup.rotated.data(), *lookup.tables);
  const float weight = metric_ == Metric::kDot ? 1 : 2, step = lookup.tables->step;
  const float from_centroids = kByteError * typical_centroid_;
  const float variance = step * step * lookup.tables->rounding_variance +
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
