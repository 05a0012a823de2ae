// The postings of one metadata field's values of one type, turned round: the terms of each row.
#pragma once

#include <functional>
#include <span>
#include <variant>

#include "storage/mask.h"

namespace nearkin {

// Some of the positions that are stored in a region.
struct Run {
  const Region* region;
  Range places;

  size_t size() const { return places.size(); }
  uint32_t operator[](size_t i) const { return region->at<uint32_t>(places.first + i); }
  std::span<const uint32_t> read() const {
    return {reinterpret_cast<const uint32_t*>(region->read(4ul * places.first, 4 * size())),
            size()};
  }
};

// It numbers its terms from 0, and its size follows that of their postings.
class Column {
 public:
  Column(Range terms, const std::function<Run(uint32_t rank)>& rows_of, size_t rows);

  Range terms() const { return terms_; }  // their ranks in the postings

  // Whether no row is in the postings twice.
  bool is_single() const { return is_single_; }

  // Clears the bit of each position that has no term which `accepts` takes by its number. That may
  // be called with the number of terms, for a row that has none, and must refuse it.
  template <class Accepts>
  uint64_t keep(const uint32_t* positions, uint64_t bits, Accepts accepts) const {
    return std::visit(
        [&](const auto& held) {
          return keep_if(positions, bits,
                         [&](uint32_t position) { return any(held, position, accepts); });
        },
        held_);
  }

  // Calls visit(number) for each distinct term of each of the rows.
  template <class Visit>
  void for_each_term(std::span<const uint32_t> positions, Visit visit) const {
    auto note = [&](uint32_t number) {
      if (number < terms_.size()) visit(number);
      return false;
    };
    std::visit(
        [&](const auto& held) {
          for (const uint32_t position : positions) any(held, position, note);
        },
        held_);
  }

 private:
  // For a field that few rows have, or that some have several values of. The pairs are grouped in
  // buckets of 2^shift rows, which hold about one each.
  struct Pairs {
    struct Pair {
      uint32_t position, number;
    };
    int shift;
    std::vector<uint32_t> starts;  // of each bucket, then the number of pairs
    std::vector<Pair> pairs;
  };

  template <class Number, class Accepts>
  static bool any(const std::vector<Number>& numbers, uint32_t position, Accepts accepts) {
    return accepts(numbers[position]);
  }

  template <class Accepts>
  static bool any(const Pairs& held, uint32_t position, Accepts accepts) {
    const uint32_t* start = &held.starts[position >> held.shift];
    bool found = false;
    for (const auto& pair : std::span(held.pairs.data() + start[0], start[1] - start[0])) {
      found |= pair.position == position && accepts(pair.number);
    }
    return found;
  }

  template <class Number>
  bool hold_one_each(const std::vector<Pairs::Pair>& pairs, size_t rows);
  void hold_pairs(const std::vector<Pairs::Pair>& pairs, size_t rows);

  Range terms_;
  bool is_single_ = true;
  std::variant<std::vector<uint8_t>, std::vector<uint16_t>, std::vector<uint32_t>, Pairs> held_;
};

}  // namespace nearkin
