// A column of byte strings: their bytes end to end, and count + 1 offsets into them. The offsets
// take 4 or 8 bytes each, or are left out when the strings are all of one length.
#pragma once

#include <string_view>

#include "storage/region.h"

namespace nearkin {

class Texts {
 public:
  Texts(RegionPtr offsets, RegionPtr bytes, size_t count);

  size_t size() const { return count_; }

  std::string_view operator[](size_t i) const {
    const uint64_t start = offset(i), length = offset(i + 1) - start;
    return {reinterpret_cast<const char*>(bytes_->read(start, length)), length};
  }

  void prefetch(size_t i) const { __builtin_prefetch(offsets_->address(i * width_)); }

  // The positions in sorted order; equal strings keep theirs.
  std::vector<uint32_t> order() const;

  // The ranks in `order` at which a new string begins.
  std::vector<uint32_t> run_starts(const Region& order) const;

  // How many strings are under `key`, or at most `key` if `inclusive`, of those whose
  // positions `order` lists in sorted order. With no `order`, the column itself must be sorted.
  size_t rank(std::string_view key, bool inclusive, const Region* order) const;

  // Per key, the position of the last string equal to it, or -1. `order` is as for rank().
  std::vector<int64_t> find(const Texts& keys, const Region* order) const;

 private:
  uint64_t offset(size_t i) const {
    if (!width_) return i * length_;
    return width_ == 4 ? offsets_->at<uint32_t>(i) : offsets_->at<uint64_t>(i);
  }

  RegionPtr offsets_, bytes_;
  size_t count_, width_, length_;
};

}  // namespace nearkin
