#include "filter/postings.h"

namespace nearkin {
namespace {

// A list of this many terms is looked up in a hash table.
constexpr size_t kHashedFrom = 64;

// What a term spends of an allowance to be hashed, and a posting to be put in a column.
constexpr size_t kHashingRows = 16, kColumnRows = 4;

}  // namespace

uint32_t Postings::rank(std::string_view term, Range among) const {
  return among.partition_point([&](uint32_t rank) { return (*terms_)[rank] < term; });
}

std::vector<uint32_t> Postings::find(std::span<const std::string> wanted, Range among,
                                     Allowance& allowance) const {
  allowance.spend(wanted.size() * kLookupRows);
  if (wanted.size() >= kHashedFrom && among.size()) {
    const TermTable* table = kept(tables_, among.first);
    if (!table) {
      allowance.spend(kHashingRows * among.size());
      table = keep(tables_, among.first, TermTable(*terms_, among));
    }
    return table->find(wanted);
  }
  std::vector<uint32_t> ranks;
  for (const std::string& term : wanted) {
    const uint32_t found = rank(term, among);
    if (found < among.end && (*terms_)[found] == term) ranks.push_back(found);
  }
  return ranks;
}

Run Postings::rows_of(Range terms) const {
  const Range places{starts_->at<uint32_t>(terms.first), starts_->at<uint32_t>(terms.end)};
  if (places.first > places.end) throw Damaged("the postings are out of order");
  return {positions_.get(), places};
}

const Column* Postings::column(const std::string& prefix, Allowance& allowance) const {
  if (const Column* column = kept(columns_, prefix)) return column;
  const Range all{0, uint32_t(terms_->size())};
  const uint32_t first = rank(prefix, all);
  if (first == all.end || !(*terms_)[first].starts_with(prefix)) return nullptr;
  auto is_inside = [&](uint32_t rank) { return (*terms_)[rank].starts_with(prefix); };
  const Range terms{first, Range{first, all.end}.partition_point(is_inside)};
  allowance.spend(kColumnRows * rows_of(terms).size());
  auto rows_of_one = [&](uint32_t rank) { return rows_of({rank, rank + 1}); };
  return keep(columns_, prefix, Column(terms, rows_of_one, rows_));
}

}  // namespace nearkin
