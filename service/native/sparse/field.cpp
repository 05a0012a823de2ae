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

}  // namespace

PostingRange SparseField::find(uint64_t term, uint32_t first_row, uint32_t end_row) const {
  const size_t count = terms->size() / 8, rank = lower_bound(*terms, 0, count, term);
  if (rank == count || terms->at<uint64_t>(rank) != term) return {};
  size_t first = starts->at<uint32_t>(rank), end = starts->at<uint32_t>(rank + 1);
  if (first_row > 0) first = lower_bound(*rows, first, end, first_row);
  if (end_row < row_count()) end = lower_bound(*rows, first, end, end_row);
  if (first >= end) return {};
  const size_t value_bytes = has_bytes ? 1 : 4;
  rows->read(4 * first, 4 * (end - first));
  values->read(value_bytes * first, value_bytes * (end - first));
  const size_t first_block = first / kBlockPostings, last_block = (end - 1) / kBlockPostings;
  for (const Region* blocks : {last_rows.get(), peaks.get()}) {
    blocks->read(4 * first_block, 4 * (last_block + 1 - first_block));
  }
  return {first, end};
}

}  // namespace nearkin
