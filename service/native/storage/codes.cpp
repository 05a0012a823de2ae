#include "storage/codes.h"

#include <algorithm>

namespace nearkin {
namespace {

uint32_t below(size_t size, uint32_t stored) {
  if (stored >= size) throw Damaged("the codes do not fit their rows");
  return stored;
}

}  // namespace

Codes::Codes(RegionPtr blocks, std::vector<uint32_t> starts, size_t record_bytes,
             size_t entries_per_row, RegionPtr entry_rows, RegionPtr row_entries)
    : blocks_(std::move(blocks)),
      entry_rows_(std::move(entry_rows)),
      row_entries_(std::move(row_entries)),
      starts_(std::move(starts)),
      record_bytes_(record_bytes),
      entries_per_row_(entries_per_row) {
  if (starts_.size() < 2 || starts_[0] != 0 || !std::is_sorted(starts_.begin(), starts_.end()) ||
      blocks_->size() != size() * record_bytes + kSlackBytes ||
      (entries_per_row != 1 && !(entry_rows_ && row_entries_))) {
    throw Damaged("the codes do not fit their lists");
  }
}

std::vector<uint8_t> Codes::pack(const uint8_t* records, size_t record_bytes,
                                 const std::vector<uint32_t>& starts) {
  std::vector<uint8_t> blocks(starts.back() * record_bytes + kSlackBytes);
  for (size_t list = 0; list + 1 < starts.size(); list++) {
    for (size_t first = starts[list]; first < starts[list + 1]; first += kBlockRows) {
      const size_t count = std::min(kBlockRows, starts[list + 1] - first);
      uint8_t* block = &blocks[first * record_bytes];
      for (size_t i = 0; i < count; i++) {
        const uint8_t* record = records + (first + i) * record_bytes;
        std::memcpy(block + 4 * i, record, 4);
        for (size_t j = 4; j < record_bytes; j++) block[j * count + i] = record[j];
      }
    }
  }
  return blocks;
}

size_t Codes::copy_record(size_t entry, uint8_t* record) const {
  const auto end = std::upper_bound(starts_.begin(), starts_.end(), entry);
  const size_t i = (entry - end[-1]) % kBlockRows, first = entry - i;
  const size_t count = std::min(kBlockRows, *end - first);
  const uint8_t* block = read(first, count);
  std::memcpy(record, block + 4 * i, 4);
  for (size_t j = 4; j < record_bytes_; j++) record[j] = block[j * count + i];
  return end - starts_.begin() - 1;
}

uint32_t Codes::entry_of(size_t row, size_t which) const {
  uint32_t entry = std::min<size_t>(row, UINT32_MAX);
  to_entries({&entry, 1}, which);
  return entry;
}

void Codes::to_entries(std::span<uint32_t> rows, size_t which) const {
  const Region* entries = entry_rows_ ? &row_entries() : nullptr;
  for (uint32_t& row : rows) {
    const size_t at = row * entries_per_row_ + which;
    if (at >= size()) throw std::out_of_range("no row at that position");
    if (entries) row = below(size(), entries->at<uint32_t>(at));
  }
}

const Region& Codes::row_entries() const {
  const std::lock_guard held(deriving_);
  if (!row_entries_) {
    auto entries = std::make_shared<std::vector<uint32_t>>(size());
    for (size_t entry = 0; entry < size(); entry++) {
      (*entries)[below(size(), row_of(entry))] = entry;
    }
    const auto* bytes = reinterpret_cast<const uint8_t*>(entries->data());
    row_entries_ = std::make_shared<Region>(bytes, 4 * size(), entries);
  }
  return *row_entries_;
}

}  // namespace nearkin
