// Hartigan's k-means (Hartigan and Wong 1979), in which a row moves whenever that lowers the total
// error, counting how both centres then move.
//
// A row pulls its own centre towards it. Where clusters are small and dimensions many, that pull
// holds most rows where they are, and Lloyd's method stops far short.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace nearkin {

class Hartigan {
 public:
  // `rows` must outlive it. `owners` has each row's first cluster.
  Hartigan(const float* rows, size_t dimension, std::vector<uint32_t> owners, size_t clusters);

  // For some rows from `first` on, the best among each one's own cluster and its `each` candidates.
  // Threads may call it at once.
  std::vector<uint32_t> propose(size_t first, std::span<const uint32_t> candidates,
                                size_t each) const;
  // Moves each row in turn to its proposed cluster, if that is still a gain.
  void move(std::span<const uint32_t> proposed);

  const std::vector<uint32_t>& owners() const { return owners_; }

 private:
  const float* row(size_t number) const { return rows_ + number * dimension_; }
  const float* centre(uint32_t cluster) const { return &centres_.at(cluster * dimension_); }
  float cost(size_t number, uint32_t cluster, uint32_t next) const;
  void change(uint32_t cluster, size_t number, int step);

  const float* rows_;
  size_t dimension_;
  std::vector<uint32_t> owners_, sizes_;
  std::vector<float> centres_;
};

}  // namespace nearkin
