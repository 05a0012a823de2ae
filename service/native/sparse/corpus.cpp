#include "sparse/corpus.h"

namespace nearkin {
namespace {

constexpr size_t kWorthRemembering = 256;

}  // namespace

Corpus::Corpus(std::shared_ptr<const SparseField> field, Mask live, uint32_t first_row,
               uint32_t end_row)
    : field_(std::move(field)), live_(std::move(live)), first_row_(first_row), end_row_(end_row) {
  field_->lengths->read(4 * size_t(first_row), 4 * size_t(end_row - first_row));
  if (!live_.covers(end_row)) throw Damaged("a field does not fit its rows");
  const uint32_t* lengths = address_of<uint32_t>(field_->lengths);
  for (uint32_t row = first_row; row < end_row; row++) {
    rows_ += lengths[row] > 0;
    total_length_ += lengths[row];
  }
  for (size_t row = first_row; live_.bytes && row < end_row; row += 64) {
    const size_t count = std::min<size_t>(64, end_row - row);
    uint64_t dead = ~live_.bits(row, count) & ~uint64_t(0) >> (64 - count);
    for (has_dead_ |= dead != 0; dead; dead &= dead - 1) {
      const uint32_t length = lengths[row + std::countr_zero(dead)];
      rows_ -= length > 0;
      total_length_ -= length;
    }
  }
}

size_t Corpus::count_live(PostingRange postings) const {
  if (!has_dead_) return postings.size();
  auto count = [&] {
    const std::span rows(address_of<uint32_t>(field_->rows) + postings.first, postings.size());
    const uint8_t* bits = live_.bytes->address(0);
    size_t live = 0;
    for (const uint32_t row : rows) live += row < end_row_ ? bits[row / 8] >> row % 8 & 1 : 0;
    return live;
  };
  if (postings.size() < kWorthRemembering) return count();
  const std::lock_guard held(counting_);
  const auto [entry, is_new] = counted_.try_emplace(postings.first);
  if (is_new) entry->second = count();
  return entry->second;
}

}  // namespace nearkin
