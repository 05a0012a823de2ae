// The codes of a dense field, as entries in the order of the scan. Each entry names its row,
// and a row has one entry or, with spill, two.
//
// Entries are sorted by list, and each list is cut into blocks of 64 (see Block). The last
// block of a list is as short as it needs to be, so no byte is spent on padding, and entry e lies
// in the block that starts at most 63 entries before byte e * record_bytes.
//
// Outside the scan an entry is a record: its 4-byte correction, then its code bytes.
#pragma once

#include <mutex>
#include <numeric>

#include "buffer.h"
#include "kernels/kernels.h"
#include "storage/region.h"

namespace nearkin {

class Codes {
 public:
  // The kernels read a whole block's width, even from the last short one.
  static constexpr size_t kSlackBytes = 4 * kBlockRows;

  // `starts` has each list's first entry, then the number of entries. With no `entry_rows`, the
  // entries are the rows, in order. `row_entries` is [row][its entries]; with one entry to a row it
  // may be absent, and is then derived when needed.
  Codes(RegionPtr blocks, std::vector<uint32_t> starts, size_t record_bytes, size_t entries_per_row,
        RegionPtr entry_rows, RegionPtr row_entries);

  static std::vector<uint8_t> pack(const uint8_t* records, size_t record_bytes,
                                   const std::vector<uint32_t>& starts);
  size_t copy_record(size_t entry, uint8_t* record) const;  // returns the entry's list

  uint32_t row_of(size_t entry) const {
    return entry_rows_ ? entry_rows_->at<uint32_t>(entry) : entry;
  }
  // The rows of up to a block of entries, which may be written to `spare`.
  const uint32_t* rows_of(size_t first, size_t count, uint32_t (&spare)[kBlockRows]) const {
    if (entry_rows_)
      return reinterpret_cast<const uint32_t*>(entry_rows_->read(4 * first, 4 * count));
    std::iota(spare, spare + count, first);
    return spare;
  }
  void prefetch_rows_of(size_t first, size_t count) const {
    if (entry_rows_) prefetch(entry_rows_->address(4 * first), 4 * count);
  }
  // It may wait for another thread, so it requires that the GIL is released.
  uint32_t entry_of(size_t row, size_t which = 0) const;
  // Replaces each row by its entry, and requires the same.
  void to_entries(std::span<uint32_t> rows, size_t which = 0) const;

  size_t size() const { return starts_.back(); }
  size_t entries_per_row() const { return entries_per_row_; }
  size_t lists() const { return starts_.size() - 1; }
  size_t start(size_t list) const { return starts_[list]; }
  size_t record_bytes() const { return record_bytes_; }

  const uint8_t* read(size_t first, size_t count) const {
    return blocks_->read(first * record_bytes_, count * record_bytes_);
  }
  // For prefetching, or for codes that never left memory.
  const uint8_t* address(size_t first) const { return blocks_->address(first * record_bytes_); }

 private:
  const Region& row_entries() const;

  RegionPtr blocks_, entry_rows_;
  mutable RegionPtr row_entries_;
  mutable std::mutex deriving_;
  std::vector<uint32_t> starts_;
  size_t record_bytes_, entries_per_row_;
};

}  // namespace nearkin
