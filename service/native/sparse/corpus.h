// The rows over which a segment's words are counted: the live ones of one namespace. A filter has
// no part in it, so a row's score is the same under any filter.
#pragma once

#include <mutex>
#include <unordered_map>

#include "sparse/field.h"
#include "storage/mask.h"

namespace nearkin {

class Corpus {
 public:
  Corpus(std::shared_ptr<const SparseField> field, Mask live, uint32_t first_row, uint32_t end_row);

  const SparseField& field() const { return *field_; }
  uint32_t first_row() const { return first_row_; }
  uint32_t end_row() const { return end_row_; }
  size_t rows() const { return rows_; }  // that have any term
  size_t total_length() const { return total_length_; }

  PostingRange find(uint64_t term) const { return field_->find(term, first_row_, end_row_); }

  // How many of the postings that `find` gave are of live rows.
  size_t count_live(PostingRange postings) const;

 private:
  std::shared_ptr<const SparseField> field_;
  Mask live_;
  uint32_t first_row_, end_row_;
  size_t rows_ = 0, total_length_ = 0;
  bool has_dead_ = false;
  mutable std::mutex counting_;
  mutable std::unordered_map<uint32_t, uint32_t> counted_;  // of long ranges, by their first
};

}  // namespace nearkin
