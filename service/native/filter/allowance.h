// A bound on the work of matching a filter, for a caller that must not be kept long.
#pragma once

#include <cstddef>

namespace nearkin {

// Thrown before work that is over the allowance. Nothing is left half done.
struct OverAllowance {};

// What it takes to find a string in a sorted column, in rows visited.
constexpr size_t kLookupRows = 128;

// Work is counted in rows visited, each of which takes a nanosecond or two.
class Allowance {
 public:
  explicit Allowance(size_t rows) : left_(rows) {}

  void spend(size_t rows) {
    if (rows > left_) throw OverAllowance();
    left_ -= rows;
  }

 private:
  size_t left_;
};

}  // namespace nearkin
