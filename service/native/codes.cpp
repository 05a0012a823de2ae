#include "codes.h"

#include <algorithm>

namespace nearkin {

Codes::Codes(RegionPtr blocks, std::vector<uint32_t> starts, size_t record_bytes)
    : blocks_(std::move(blocks)), starts_(std::move(starts)), record_bytes_(record_bytes) {
  if (starts_.size() < 2 || starts_[0] != 0 || !std::is_sorted(starts_.begin(), starts_.end()) ||
      blocks_->size() != rows() * record_bytes + kSlackBytes) {
    throw Damaged("the codes do not fit their lists");
  }
}

std::vector<uint8_t> Codes::pack(const uint8_t* records, size_t record_bytes,
                                 const std::vector<uint32_t>& starts) {
  std::vector<uint8_t> blocks(starts.back() * record_bytes + kSlackBytes);
  for (size_t list = 0; list + 1 < starts.size(); list++) {
    for (size_t first = starts[list]; first < starts[list + 1]; first += kBlockRows) {
      const size_t rows = std::min(kBlockRows, starts[list + 1] - first);
      uint8_t* block = &blocks[first * record_bytes];
      for (size_t row = 0; row < rows; row++) {
        const uint8_t* record = records + (first + row) * record_bytes;
        std::memcpy(block + 4 * row, record, 4);
        for (size_t j = 4; j < record_bytes; j++) block[j * rows + row] = record[j];
      }
    }
  }
  return blocks;
}

size_t Codes::copy_record(size_t position, uint8_t* record) const {
  if (position >= rows()) throw std::out_of_range("no row at that position");
  const auto end = std::upper_bound(starts_.begin(), starts_.end(), position);
  const size_t row = (position - end[-1]) % kBlockRows, first = position - row;
  const size_t rows = std::min(kBlockRows, *end - first);
  const uint8_t* block = read(first, rows);
  std::memcpy(record, block + 4 * row, 4);
  for (size_t j = 4; j < record_bytes_; j++) record[j] = block[j * rows + row];
  return end - starts_.begin() - 1;
}

std::vector<uint8_t> Codes::records(std::span<const uint32_t> positions) const {
  std::vector<uint8_t> records(positions.size() * record_bytes_);
  for (size_t i = 0; i < positions.size(); i++) {
    copy_record(positions[i], &records[i * record_bytes_]);
  }
  return records;
}

}  // namespace nearkin
