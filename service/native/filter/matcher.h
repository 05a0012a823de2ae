// A filter, or a part of one, as it applies to a range of one segment's rows.
//
// A matcher can test any row, and knows candidates among which all its matches are. So the cost of
// a filter follows the rows that are tested or listed, and never those of the segment.
#pragma once

#include "filter/postings.h"

namespace nearkin {

// Takes positions, of which there are at most 64.
using Visit = std::function<void(std::span<const uint32_t> positions)>;

// Rows among which are all of a matcher's matches. Some may lie outside its range.
struct Candidates {
  std::vector<Run> runs;
  size_t count = 0;
  bool are_all_rows = false;  // those of the range, in place of any runs
  bool all_match = true;
  bool may_repeat = false;

  static Candidates all_rows(Range range, bool all_match) {
    return {{}, range.size(), true, all_match};
  }

  void add(Run run) {
    if (run.size()) runs.push_back(run), count += run.size();
  }
};

class Matcher {
 public:
  virtual ~Matcher() = default;

  // Clears the bit of each position whose row does not match. Those whose bits are set must be in
  // the range.
  virtual uint64_t keep(const uint32_t* positions, uint64_t bits) const = 0;

  // The same, for positions that are known to be candidates.
  virtual uint64_t keep_candidates(const uint32_t* positions, uint64_t bits) const {
    return candidates.all_match ? bits : keep(positions, bits);
  }

  // Visits each row that matches and is in the mask, once.
  void for_each_chunk(Range range, const Mask& mask, const Visit& visit) const;

  bool matches_none() const { return !candidates.count; }
  bool matches_all() const { return candidates.are_all_rows && candidates.all_match; }
  size_t total_bytes() const { return bytes + sizeof(Run) * candidates.runs.capacity() + 128; }

  Candidates candidates;
  size_t tests = 1;  // the most that `keep` makes on a row
  size_t bytes = 0;  // that it holds, apart from its candidates
};

using MatcherPtr = std::shared_ptr<const Matcher>;

// What a matcher is made for.
struct Scope {
  const Postings* postings;  // null if the filter reads none
  Range range;
  Allowance& allowance;
};

MatcherPtr match_all(Range range);
MatcherPtr match_none();

// The rows in these runs, which may repeat.
MatcherPtr match_listed(const std::vector<Run>& runs, Scope& scope);

// The rows that have a term of the column whose rank is in the range.
MatcherPtr match_between(const Column& column, Range ranks, Scope& scope);

// Those that have one whose rank is, or else is not, among these.
MatcherPtr match_among(const Column& column, std::vector<uint32_t> ranks, bool is_inverse,
                       Scope& scope);

MatcherPtr match_all_of(std::vector<MatcherPtr> parts, Scope& scope);
MatcherPtr match_any_of(std::vector<MatcherPtr> parts, Scope& scope);
MatcherPtr match_not(MatcherPtr part, Scope& scope);

}  // namespace nearkin
