// A filter as a tree of conditions on terms, which serves for any segment.
#pragma once

#include <optional>

#include "filter/matcher.h"

namespace nearkin {

// All that a filter reads of a segment, in one snapshot.
struct Filterable {
  std::shared_ptr<const Texts> namespaces;  // sorted
  RegionPtr namespace_starts;               // each one's first position, then the number of rows
  std::shared_ptr<const Texts> ids;
  RegionPtr by_id;                           // each namespace's positions, in the order of its ids
  std::shared_ptr<const Postings> postings;  // may be null if no filter that reads them is used
  Mask live;
  size_t live_count;

  Range rows_of(std::string_view name) const;  // of a namespace
};

// What a filter is applied to: a namespace's rows in one segment.
struct Target : Scope {
  const Filterable& segment;
  std::span<const RegionPtr> given;  // positions, for each of the filter's given leaves
};

// A kind of node is a function from a target to its matcher, so a new one is a new function here.
struct Filter {
  using Match = std::function<MatcherPtr(Target&)>;

  using Bound = std::optional<std::string>;

  explicit Filter(Match match) : match_(std::make_shared<const Match>(std::move(match))) {}

  MatcherPtr match(Target& target) const { return (*match_)(target); }

  static Filter all_of(std::vector<Filter> parts);
  static Filter any_of(std::vector<Filter> parts);
  static Filter negation(Filter part);

  // In these two, `prefix` is what the terms of one column start with.
  // The rows with one of these terms or, if `is_inverse`, with any other term of the column.
  static Filter terms_among(std::string prefix, std::vector<std::string> terms, bool is_inverse);
  // The rows with a term from `low` up to `high`.
  static Filter terms_between(std::string prefix, std::string low, Bound high);

  static Filter ids_among(std::vector<std::string> ids);
  static Filter ids_between(std::string low, Bound high);

  // The rows that the caller finds in each segment, and passes in this place of `given`.
  static Filter given(size_t number);

 private:
  std::shared_ptr<const Match> match_;
};

}  // namespace nearkin
