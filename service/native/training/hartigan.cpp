#include "training/hartigan.h"

#include <algorithm>

#include "kernels/dispatch.h"

namespace nearkin {

Hartigan::Hartigan(const float* rows, size_t dimension, std::vector<uint32_t> owners,
                   size_t clusters)
    : rows_(rows),
      dimension_(dimension),
      owners_(std::move(owners)),
      sizes_(clusters),
      centres_(clusters * dimension) {
  for (size_t number = 0; number < owners_.size(); number++) change(owners_[number], number, 1);
}

// Adds the row to the cluster, with a step of 1, or takes it out, with -1.
void Hartigan::change(uint32_t cluster, size_t number, int step) {
  const float weight = float(step) / (sizes_.at(cluster) += step), *values = row(number);
  float* mean = &centres_[cluster * dimension_];
  for (size_t i = 0, end = dimension_; i < end; i++) mean[i] += weight * (values[i] - mean[i]);
}

// What the cluster's error is with the row, over what it is without. The centre of the cluster
// `next` is prefetched.
float Hartigan::cost(size_t number, uint32_t cluster, uint32_t next) const {
  const Distance l2 = kernels().distance[size_t(Metric::kL2)][0];
  const float distance = l2(row(number), centre(cluster), dimension_, centre(next));
  const float size = sizes_[cluster];
  if (cluster != owners_[number]) return distance * distance * size / (size + 1);
  return size > 1 ? distance * distance * size / (size - 1) : 0;
}

std::vector<uint32_t> Hartigan::propose(size_t first, std::span<const uint32_t> candidates,
                                        size_t each) const {
  std::vector<uint32_t> proposed(candidates.size() / each);
  for (size_t i = 0; i < proposed.size(); i++) {
    proposed[i] = owners_.at(first + i);
    float least = cost(first + i, proposed[i], candidates[i * each]);
    for (size_t at = i * each; at < (i + 1) * each; at++) {
      const uint32_t next = candidates[std::min(at + 2, candidates.size() - 1)];
      const float found = cost(first + i, candidates[at], next);
      if (found < least) least = found, proposed[i] = candidates[at];
    }
  }
  return proposed;
}

void Hartigan::move(std::span<const uint32_t> proposed) {
  for (size_t number = 0; number < std::min(proposed.size(), owners_.size()); number++) {
    const uint32_t from = owners_[number], to = proposed[number];
    if (to == from || !(cost(number, to, from) < cost(number, from, to))) continue;
    change(from, number, -1), change(to, number, 1);
    owners_[number] = to;
  }
}

}  // namespace nearkin
