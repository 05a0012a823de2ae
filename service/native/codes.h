// A segment's codes in scan order.
//
// Rows are sorted by list, and each list is cut into blocks of 64 rows (see ScanBlock). The last
// block of a list is as short as it needs to be, so no byte is spent on padding and the row at
// position p lies in the block that starts at most 63 rows before byte p * row_bytes.
//
// Outside the scan a row is a record: its 4-byte term, then its code bytes.
#pragma once

#include <span>

#include "kernels/kernels.h"
#include "region.h"

namespace nearkin {

class Codes {
 public:
  // The kernels read a whole block's width, even from the last short one.
  static constexpr size_t kSlackBytes = 4 * kBlockRows;

  // `starts` has each list's first position, then the number of rows.
  Codes(RegionPtr blocks, std::vector<uint32_t> starts, size_t record_bytes);

  static std::vector<uint8_t> pack(const uint8_t* records, size_t record_bytes,
                                   const std::vector<uint32_t>& starts);
  size_t copy_record(size_t position, uint8_t* record) const;  // returns the row's list
  std::vector<uint8_t> records(std::span<const uint32_t> positions) const;

  size_t rows() const { return starts_.back(); }
  size_t lists() const { return starts_.size() - 1; }
  size_t start(size_t list) const { return starts_[list]; }
  void prefetch_start(size_t list) const { __builtin_prefetch(&starts_[list]); }
  size_t record_bytes() const { return record_bytes_; }

  const uint8_t* read(size_t first, size_t rows) const {
    return blocks_->read(first * record_bytes_, rows * record_bytes_);
  }

 private:
  RegionPtr blocks_;
  std::vector<uint32_t> starts_;
  size_t record_bytes_;
};

}  // namespace nearkin
