// A segment's postings: its sorted terms, each with the rows that have it. A term's rank is its
// place in that order. See storage/segments/postings.py for what the terms are.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "filter/allowance.h"
#include "filter/column.h"
#include "filter/term_table.h"

namespace nearkin {

class Postings {
 public:
  // `starts` has where each term's positions begin in `positions`, then their total.
  Postings(std::shared_ptr<const Texts> terms, RegionPtr starts, RegionPtr positions, size_t rows)
      : terms_(std::move(terms)),
        starts_(std::move(starts)),
        positions_(std::move(positions)),
        rows_(rows) {}

  size_t rows() const { return rows_; }  // of the segment

  // The rank of the first of these terms that is not under `term`, or else their end.
  uint32_t rank(std::string_view term, Range among) const;

  // The ranks of those wanted terms that are among a column's, in the same order.
  std::vector<uint32_t> find(std::span<const std::string> wanted, Range among,
                             Allowance& allowance) const;

  // The rows of the terms, term by term. Those of one term rise.
  Run rows_of(Range terms) const;
  void prefetch_rows_of(uint32_t rank) const { __builtin_prefetch(starts_->address(4ul * rank)); }

  // The column of the terms that start with `prefix`, or null if there is none. It is built when
  // first asked for, and kept.
  const Column* column(const std::string& prefix, Allowance& allowance) const;

 private:
  template <class Key, class Value>
  const Value* kept(const std::map<Key, Value>& map, const Key& key) const {
    const std::lock_guard held(mutex_);
    const auto found = map.find(key);
    return found == map.end() ? nullptr : &found->second;
  }

  // If another thread has built one meanwhile, that one stays.
  template <class Key, class Value>
  const Value* keep(std::map<Key, Value>& map, const Key& key, Value built) const {
    const std::lock_guard held(mutex_);
    return &map.try_emplace(key, std::move(built)).first->second;
  }

  std::shared_ptr<const Texts> terms_;
  RegionPtr starts_, positions_;
  size_t rows_;
  mutable std::mutex mutex_;  // for the maps alone: it is never held during a read
  mutable std::map<std::string, Column> columns_;
  mutable std::map<uint32_t, TermTable> tables_;  // by their first rank
};

}  // namespace nearkin
