#include "filter/matcher.h"

#include <numeric>
#include <optional>

namespace nearkin {
namespace {

// Past this many tests of each row, a union's rows are found at once.
constexpr size_t kMostUnionTests = 8;

// A set of numbers in a range: a bitmap, unless they are too few to pay for clearing one.
class NumberSet {
 public:
  NumberSet(std::vector<uint32_t> numbers, Range range) {
    constexpr size_t kMostBitsEach = 4096;
    if (range.size() > kMostBitsEach * numbers.size()) {
      std::ranges::sort(sorted_ = std::move(numbers));
      had_repeats_ = std::ranges::adjacent_find(sorted_) != sorted_.end();
      return;
    }
    bitmap_.emplace(range);
    for (const uint32_t number : numbers) had_repeats_ |= !bitmap_->add(number);
  }

  bool has(uint32_t number) const {
    return bitmap_ ? bitmap_->has(number) : std::ranges::binary_search(sorted_, number);
  }
  bool had_repeats() const { return had_repeats_; }
  size_t bytes() const { return bitmap_ ? bitmap_->bytes() : 4 * sorted_.size(); }

 private:
  std::optional<Bitmap> bitmap_;
  std::vector<uint32_t> sorted_;
  bool had_repeats_ = false;
};

// A term's rows rise, so those outside a narrow range can be cut off.
Run rows_in_range(uint32_t rank, const Scope& scope) {
  const auto [region, places] = scope.postings->rows_of({rank, rank + 1});
  auto place_of = [&](uint32_t position) {
    return places.partition_point([&](uint32_t at) { return region->at<uint32_t>(at) < position; });
  };
  if (scope.range.size() == scope.postings->rows()) return {region, places};
  const uint32_t first = place_of(scope.range.first);
  return {region, {first, std::max(first, place_of(scope.range.end))}};
}

struct Constant : Matcher {
  uint64_t keep(const uint32_t*, uint64_t bits) const override { return matches_all() ? bits : 0; }
};

struct Listed : Matcher {
  Listed(std::vector<uint32_t> positions, Range range) : rows(std::move(positions), range) {
    bytes = rows.bytes();
  }

  uint64_t keep(const uint32_t* positions, uint64_t bits) const override {
    return keep_if(positions, bits, [&](uint32_t position) { return rows.has(position); });
  }

  NumberSet rows;
};

struct Between : Matcher {
  Between(const Column& column, Range ranks) : column(column), ranks(ranks) {}

  uint64_t keep(const uint32_t* positions, uint64_t bits) const override {
    const Range numbers{ranks.first - column.terms().first, ranks.end - column.terms().first};
    return column.keep(positions, bits, [=](uint32_t number) { return numbers.contains(number); });
  }

  const Column& column;
  Range ranks;
};

struct Among : Matcher {
  Among(const Column& column, std::vector<uint32_t> numbers, bool is_inverse)
      : column(column),
        terms(column.terms().size()),
        wanted(std::move(numbers), {0, terms + 1}),
        is_inverse(is_inverse) {
    bytes = wanted.bytes();
  }

  uint64_t keep(const uint32_t* positions, uint64_t bits) const override {
    return column.keep(positions, bits, [&](uint32_t number) {
      return (number < terms) & (wanted.has(number) != is_inverse);
    });
  }

  const Column& column;
  uint32_t terms;
  NumberSet wanted;
  bool is_inverse;
};

struct Combination : Matcher {
  explicit Combination(std::vector<MatcherPtr> all) : parts(std::move(all)) {
    tests = 0;
    for (const MatcherPtr& part : parts) tests += part->tests, bytes += part->total_bytes();
  }

  std::vector<MatcherPtr> parts;
};

// Its parts are in the order of their candidates, and it takes those of the first.
struct Intersection : Combination {
  using Combination::Combination;

  uint64_t keep(const uint32_t* positions, uint64_t bits) const override {
    return keep_rest(positions, parts[0]->keep(positions, bits));
  }

  uint64_t keep_candidates(const uint32_t* positions, uint64_t bits) const override {
    return keep_rest(positions, parts[0]->keep_candidates(positions, bits));
  }

  uint64_t keep_rest(const uint32_t* positions, uint64_t bits) const {
    for (size_t i = 1; i < parts.size() && bits; i++) bits = parts[i]->keep(positions, bits);
    return bits;
  }
};

struct Union : Combination {
  using Combination::Combination;

  uint64_t keep(const uint32_t* positions, uint64_t bits) const override {
    uint64_t left = bits;
    for (size_t i = 0; i < parts.size() && left; i++) left ^= parts[i]->keep(positions, left);
    return bits ^ left;
  }
};

struct Complement : Combination {
  using Combination::Combination;

  uint64_t keep(const uint32_t* positions, uint64_t bits) const override {
    return bits ^ parts[0]->keep(positions, bits);
  }
};

Candidates candidates_of_any(const std::vector<MatcherPtr>& parts, Range range) {
  Candidates all{.runs = {}, .may_repeat = true};
  for (const MatcherPtr& part : parts) {
    if (part->candidates.are_all_rows) return Candidates::all_rows(range, false);
    for (const Run run : part->candidates.runs) all.add(run);
    all.all_match &= part->candidates.all_match;
  }
  return all;
}

std::vector<uint32_t> rows_of_any(const std::vector<MatcherPtr>& parts, Scope& scope) {
  std::vector<uint32_t> rows;
  Bitmap seen(scope.range);
  for (const MatcherPtr& part : parts) {
    scope.allowance.spend(std::min(part->candidates.count, scope.range.size()) * (part->tests + 2));
    part->for_each_chunk(scope.range, {nullptr}, [&](std::span<const uint32_t> positions) {
      std::ranges::copy_if(positions, std::back_inserter(rows),
                           [&](uint32_t position) { return seen.add(position); });
    });
  }
  return rows;
}

// Where a row has one value at most, two ranges of values are one, which may be far narrower.
bool join_ranges(std::vector<MatcherPtr>& kept, const Matcher& part, Scope& scope) {
  const auto* added = dynamic_cast<const Between*>(&part);
  if (!added || !added->column.is_single()) return false;
  for (MatcherPtr& other : kept) {
    const auto* held = dynamic_cast<const Between*>(other.get());
    if (!held || &held->column != &added->column) continue;
    other = match_between(added->column, held->ranks & added->ranks, scope);
    return true;
  }
  return false;
}

}  // namespace

void Matcher::for_each_chunk(Range range, const Mask& mask, const Visit& visit) const {
  uint32_t batch[64], found[64];
  size_t held = 0;
  auto take = [&](uint64_t bits) {
    for (; bits; bits &= bits - 1) {
      found[held++] = batch[std::countr_zero(bits)];
      if (held == 64) visit({found, held}), held = 0;
    }
  };
  if (candidates.are_all_rows || candidates.count > range.size() / 2) {
    for (size_t first = range.first; first < range.end; first += 64) {
      std::iota(batch, batch + 64, first);
      take(keep(batch, mask.bits(first, std::min<size_t>(64, range.end - first))));
    }
  } else {
    Bitmap seen(candidates.may_repeat ? range : Range{});
    size_t count = 0;
    for (const Run& run : candidates.runs) {
      for (const uint32_t position : run.read()) {
        if (!range.contains(position) || !mask.has(position)) continue;
        if (candidates.may_repeat && !seen.add(position)) continue;
        batch[count++] = position;
        if (count == 64) take(keep_candidates(batch, ~0ull)), count = 0;
      }
    }
    if (count) take(keep_candidates(batch, low_bits(count)));
  }
  if (held) visit({found, held});
}

MatcherPtr match_all(Range range) {
  auto matcher = std::make_shared<Constant>();
  matcher->candidates = Candidates::all_rows(range, true);
  return matcher;
}

MatcherPtr match_none() {
  static const MatcherPtr none = std::make_shared<Constant>();
  return none;
}

MatcherPtr match_listed(const std::vector<Run>& runs, Scope& scope) {
  Candidates candidates;
  std::vector<uint32_t> inside;
  for (const Run run : runs) {
    scope.allowance.spend(2 * run.size());
    candidates.add(run);
    std::ranges::copy_if(run.read(), std::back_inserter(inside),
                         [&](uint32_t position) { return scope.range.contains(position); });
  }
  if (inside.empty()) return match_none();
  auto matcher = std::make_shared<Listed>(std::move(inside), scope.range);
  candidates.may_repeat = matcher->rows.had_repeats();
  matcher->candidates = std::move(candidates);
  return matcher;
}

MatcherPtr match_between(const Column& column, Range ranks, Scope& scope) {
  if (!ranks.size()) return match_none();
  auto matcher = std::make_shared<Between>(column, ranks);
  matcher->candidates.may_repeat = !column.is_single();
  matcher->candidates.add(ranks.size() == 1 ? rows_in_range(ranks.first, scope)
                                            : scope.postings->rows_of(ranks));
  return matcher;
}

MatcherPtr match_among(const Column& column, std::vector<uint32_t> ranks, bool is_inverse,
                       Scope& scope) {
  if (ranks.empty())
    return is_inverse ? match_between(column, column.terms(), scope) : match_none();
  if (ranks.size() == 1 && !is_inverse) {
    return match_between(column, {ranks[0], ranks[0] + 1}, scope);
  }
  if (is_inverse) {
    std::ranges::sort(ranks);
    ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  }
  for (const uint32_t rank : ranks) scope.postings->prefetch_rows_of(rank);
  Candidates candidates;
  candidates.runs.reserve(ranks.size() + is_inverse);
  uint32_t next = column.terms().first;
  for (uint32_t& rank : ranks) {
    candidates.add(is_inverse ? scope.postings->rows_of({next, rank}) : rows_in_range(rank, scope));
    next = rank + 1, rank -= column.terms().first;
  }
  if (is_inverse) candidates.add(scope.postings->rows_of({next, column.terms().end}));
  auto matcher = std::make_shared<Among>(column, std::move(ranks), is_inverse);
  candidates.may_repeat = !column.is_single() || matcher->wanted.had_repeats();
  matcher->candidates = std::move(candidates);
  return matcher;
}

MatcherPtr match_all_of(std::vector<MatcherPtr> parts, Scope& scope) {
  std::vector<MatcherPtr> kept, excluded;
  for (MatcherPtr& part : parts) {
    if (const auto* complement = dynamic_cast<const Complement*>(part.get())) {
      excluded.push_back(complement->parts[0]);
    } else if (!part->matches_all() && !join_ranges(kept, *part, scope)) {
      kept.push_back(std::move(part));
    }
  }
  if (!excluded.empty()) kept.push_back(match_not(match_any_of(std::move(excluded), scope), scope));
  if (kept.empty()) return match_all(scope.range);
  std::ranges::sort(kept, {}, [](const MatcherPtr& part) { return part->candidates.count; });
  if (kept.size() == 1 || kept[0]->matches_none()) return kept[0];
  auto matcher = std::make_shared<Intersection>(std::move(kept));
  matcher->candidates = matcher->parts[0]->candidates;
  matcher->candidates.all_match = false;
  return matcher;
}

MatcherPtr match_any_of(std::vector<MatcherPtr> parts, Scope& scope) {
  std::erase_if(parts, std::mem_fn(&Matcher::matches_none));
  if (parts.size() <= 1) return parts.empty() ? match_none() : parts[0];
  if (std::ranges::any_of(parts, &Matcher::matches_all)) return match_all(scope.range);
  Candidates candidates = candidates_of_any(parts, scope.range);
  std::shared_ptr<Matcher> matcher = std::make_shared<Union>(parts);
  if (matcher->tests > kMostUnionTests) {
    matcher = std::make_shared<Listed>(rows_of_any(parts, scope), scope.range);
  }
  matcher->candidates = std::move(candidates);
  return matcher;
}

MatcherPtr match_not(MatcherPtr part, Scope& scope) {
  if (part->matches_none()) return match_all(scope.range);
  if (part->matches_all()) return match_none();
  if (const auto* complement = dynamic_cast<const Complement*>(part.get()))
    return complement->parts[0];
  auto matcher = std::make_shared<Complement>(std::vector{std::move(part)});
  matcher->candidates = Candidates::all_rows(scope.range, false);
  return matcher;
}

}  // namespace nearkin
