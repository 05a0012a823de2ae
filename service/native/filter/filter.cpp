#include "filter/filter.h"

namespace nearkin {
namespace {

std::vector<MatcherPtr> match_each(const std::vector<Filter>& parts, Target& target) {
  std::vector<MatcherPtr> matchers;
  matchers.reserve(parts.size());
  for (const Filter& part : parts) matchers.push_back(part.match(target));
  return matchers;
}

const Column* column_of(const std::string& prefix, Target& target) {
  if (!target.postings) throw std::invalid_argument("the filter needs postings");
  target.allowance.spend(kLookupRows);
  return target.postings->column(prefix, target.allowance);
}

// The first place in `by_id` whose id is not under this one or, if `is_past`, is over it.
uint32_t place_of(std::string_view id, bool is_past, Target& target) {
  target.allowance.spend(kLookupRows);
  const Filterable& segment = target.segment;
  return target.range.partition_point([&](uint32_t place) {
    const int side = (*segment.ids)[segment.by_id->at<uint32_t>(place)].compare(id);
    return side < 0 || (is_past && side == 0);
  });
}

}  // namespace

Range Filterable::rows_of(std::string_view name) const {
  const size_t rank = namespaces->rank(name, false, nullptr);
  if (rank == namespaces->size() || (*namespaces)[rank] != name) return {};
  const Range rows{namespace_starts->at<uint32_t>(rank), namespace_starts->at<uint32_t>(rank + 1)};
  if (rows.first > rows.end || rows.end > ids->size()) {
    throw Damaged("a namespace does not fit its rows");
  }
  return rows;
}

Filter Filter::all_of(std::vector<Filter> parts) {
  return Filter([parts = std::move(parts)](Target& target) {
    return match_all_of(match_each(parts, target), target);
  });
}

Filter Filter::any_of(std::vector<Filter> parts) {
  if (parts.size() == 1) return parts[0];
  return Filter([parts = std::move(parts)](Target& target) {
    return match_any_of(match_each(parts, target), target);
  });
}

Filter Filter::negation(Filter part) {
  return Filter([=](Target& target) { return match_not(part.match(target), target); });
}

Filter Filter::terms_among(std::string prefix, std::vector<std::string> terms, bool is_inverse) {
  return Filter([=, terms = std::move(terms)](Target& target) {
    const Column* column = column_of(prefix, target);
    if (!column) return match_none();
    const auto ranks = target.postings->find(terms, column->terms(), target.allowance);
    return match_among(*column, ranks, is_inverse, target);
  });
}

Filter Filter::terms_between(std::string prefix, std::string low, Bound high) {
  return Filter([=](Target& target) {
    const Column* column = column_of(prefix, target);
    if (!column) return match_none();
    Range ranks = column->terms();
    if (!low.empty()) ranks.first = target.postings->rank(low, ranks);
    if (high) ranks.end = target.postings->rank(*high, ranks);
    return match_between(*column, ranks, target);
  });
}

Filter Filter::ids_among(std::vector<std::string> ids) {
  return Filter([ids = std::move(ids)](Target& target) {
    std::vector<Run> runs;
    for (const std::string& id : ids) {
      const uint32_t first = place_of(id, false, target);
      const uint32_t end = std::max(first, place_of(id, true, target));
      runs.push_back({target.segment.by_id.get(), {first, end}});
    }
    return match_listed(runs, target);
  });
}

Filter Filter::ids_between(std::string low, Bound high) {
  return Filter([=](Target& target) {
    const uint32_t first = place_of(low, false, target);
    const uint32_t end = high ? place_of(*high, false, target) : target.range.end;
    return match_listed({{target.segment.by_id.get(), {first, std::max(first, end)}}}, target);
  });
}

Filter Filter::given(size_t number) {
  return Filter([=](Target& target) {
    if (number >= target.given.size()) throw std::invalid_argument("the filter needs given rows");
    const Region* positions = target.given[number].get();
    return match_listed({{positions, {0, uint32_t(positions->size() / 4)}}}, target);
  });
}

}  // namespace nearkin
