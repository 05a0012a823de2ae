#include "sparse/field.h"

namespace nearkin {
namespace {

// The first index from `low` to `high` whose value is at least `key`.
template <class T>
size_t lower_bound(const Region& sorted, size_t low, size_t high, T key) {
  while (low < high) {
    const size_t middle = (low + high) / 2;
    const bool is_under = sorted.at<T>(middle) < key;
    low = is_under ? middle + 1 : low;
    high = is_under ? high : middle;
  }
  return low;
}

// About where a hash would be among sorted hashes, of which there must be some. They are spread
// evenly, so each one that is read says how far off the guess was.
size_t guess_rank(const Region& hashes, uint64_t hash, size_t reads) {
  const size_t count = hashes.size() / 8;
  auto even_rank = [&](uint64_t value) { return int64_t(__uint128_t(value) * count >> 64); };
  int64_t at = even_rank(hash);
  for (; reads; reads--) {
    at += even_rank(hash) - even_rank(hashes.at<uint64_t>(at));
    at = std::clamp<int64_t>(at, 0, count - 1);
  }
  return at;
}

// As `lower_bound` of them all, but it reads far fewer.
size_t rank_of_hash(const Region& hashes, uint64_t hash) {
  constexpr size_t kNear = 4;
  const size_t count = hashes.size() / 8;
  if (!count) return 0;
  const size_t at = guess_rank(hashes, hash, SparseField::kPrefetchSteps);
  size_t low = at - std::min(at, kNear), high = std::min(at + kNear, count - 1);
  if (hash <= hashes.at<uint64_t>(low)) low = 0;
  if (hash > hashes.at<uint64_t>(high)) high = count;
  return lower_bound(hashes, low, high, hash);
}

}  // namespace

void SparseField::prefetch(uint64_t term, size_t step) const {
  if (!mean_length || !terms->size()) return;
  const size_t rank = guess_rank(*terms, term, step);
  __builtin_prefetch(terms->address(8 * rank));
  if (step) __builtin_prefetch(starts->address(4 * rank));
}

PostingRange SparseField::find(uint64_t term, uint32_t first_row, uint32_t end_row) const {
  const size_t count = terms->size() / 8;
  const size_t rank =
      mean_length ? rank_of_hash(*terms, term) : lower_bound(*terms, 0, count, term);
  if (rank == count || terms->at<uint64_t>(rank) != term) return {};
  size_t first = starts->at<uint32_t>(rank), end = starts->at<uint32_t>(rank + 1);
  if (first_row > 0) first = lower_bound(*rows, first, end, first_row);
  if (end_row < row_count()) end = lower_bound(*rows, first, end, end_row);
  if (first >= end) return {};
  const size_t value_bytes = has_bytes ? 1 : 4;
  __builtin_prefetch(rows->read(4 * first, 4 * (end - first)));
  __builtin_prefetch(values->read(value_bytes * first, value_bytes * (end - first)));
  const size_t first_block = first / kBlockPostings, last_block = (end - 1) / kBlockPostings;
  for (const Region* blocks : {last_rows.get(), peaks.get()}) {
    __builtin_prefetch(blocks->read(4 * first_block, 4 * (last_block + 1 - first_block)));
  }
  return {first, end};
}

}  // namespace nearkin
