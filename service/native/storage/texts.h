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

  // Has the processor start on the first bytes that reading the string takes. It costs no disk
  // read.
  void warm(size_t i) const {
    __builtin_prefetch(width_ ? offsets_->address(i * width_) : bytes_->address(i * length_));
  }

  // Two steps that bring a string near, from the disk or from memory. Each is best taken for all
  // the strings that are wanted before the next.
  void prefetch_offsets(size_t i) const {
    offsets_->request(i * width_, 2 * width_);
    __builtin_prefetch(offsets_->address(i * width_));
  }
  void prefetch_bytes(size_t i) const {
    const uint64_t start = offset(i);
    bytes_->request(start, offset(i + 1) - start);
    __builtin_prefetch(bytes_->address(start));
  }

  // Has the disk start on these strings, those that follow each other together.
  void request(std::span<const uint32_t> positions) const;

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
