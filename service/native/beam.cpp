#include "beam.h"

#include <algorithm>

#include "buffer.h"
#include "kernels/dispatch.h"

namespace nearkin {
namespace {

constexpr float kInfinity = __builtin_inff();
constexpr size_t kMostSweeps = 4;

struct Step {
  float cost;
  uint32_t path, entry;
};

class Beam {
 public:
  Beam(const float* pairs, size_t books, size_t entries, size_t width)
      : pairs_(pairs),
        books_(books),
        entries_(entries),
        width_(width),
        costs_(round_up(entries, 16), kInfinity),
        paths_(width * books),
        longer_(width * books) {}

  void encode(const float* own, uint32_t* code) {
    own_ = own;
    kept_.assign(1, {0, 0, 0});
    for (size_t book = 0; book < books_; book++) extend(book);
    std::copy_n(paths_.data(), books_, code);
    for (size_t sweep = 0; sweep < kMostSweeps && reconsider(code); sweep++) {
    }
  }

 private:
  // What each entry of `book` adds to a code's entries in the first `known` other books.
  void price(size_t book, const uint32_t* code, size_t known) {
    float* __restrict costs = costs_.data();
    std::copy_n(own_ + book * entries_, entries_, costs);
    for (size_t other = 0; other < known; other++) {
      if (other == book) continue;
      const float* terms = pairs_ + ((other * entries_ + code[other]) * books_ + book) * entries_;
      for (size_t entry = 0; entry < entries_; entry++) costs[entry] += terms[entry];
    }
  }

  uint32_t cheapest() const { return kernels().least(costs_.data(), costs_.size()); }

  void extend(size_t book) {
    steps_.clear();  // the best so far, cheapest first
    for (uint32_t path = 0; path < kept_.size(); path++) {
      price(book, &paths_[path * books_], book);
      for (size_t taken = 0; taken < std::min(width_, entries_); taken++) {
        const uint32_t entry = cheapest();
        const Step step{kept_[path].cost + costs_[entry], path, entry};
        if (steps_.size() == width_) {
          if (step.cost >= steps_.back().cost) break;
          steps_.pop_back();
        }
        steps_.insert(std::ranges::upper_bound(steps_, step.cost, {}, &Step::cost), step);
        costs_[entry] = kInfinity;
      }
    }
    for (size_t i = 0; i < steps_.size(); i++) {
      std::copy_n(&paths_[steps_[i].path * books_], book, &longer_[i * books_]);
      longer_[i * books_ + book] = steps_[i].entry;
    }
    std::swap(paths_, longer_), std::swap(kept_, steps_);
  }

  bool reconsider(uint32_t* code) {
    bool changed = false;
    for (size_t book = 0; book < books_; book++) {
      price(book, code, books_);
      const uint32_t entry = cheapest();
      if (costs_[entry] < costs_[code[book]]) code[book] = entry, changed = true;
    }
    return changed;
  }

  const float *pairs_, *own_ = nullptr;
  const size_t books_, entries_, width_;
  Buffer<float> costs_;
  std::vector<uint32_t> paths_, longer_;
  std::vector<Step> kept_, steps_;
};

}  // namespace

std::vector<uint32_t> beam_search(const float* own, size_t rows, const float* pairs, size_t books,
                                  size_t entries, size_t width) {
  std::vector<uint32_t> codes(rows * books);
  Beam beam(pairs, books, entries, width);
  for (size_t row = 0; row < rows; row++) {
    beam.encode(own + row * books * entries, &codes[row * books]);
  }
  return codes;
}

}  // namespace nearkin
