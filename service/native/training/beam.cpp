#include "training/beam.h"

#include <algorithm>

#include "buffer.h"
#include "kernels/dispatch.h"

namespace nearkin {
namespace {

constexpr float kInfinity = __builtin_inff();
constexpr size_t kMostSweeps = 4;

struct Step {
  float cost;
  uint32_t path, codeword;
};

class Beam {
 public:
  Beam(const float* pairs, size_t codebooks, size_t codewords, size_t width)
      : pairs_(pairs),
        codebooks_(codebooks),
        codewords_(codewords),
        width_(width),
        costs_(round_up(codewords, 16), kInfinity),
        paths_(width * codebooks),
        longer_(width * codebooks) {}

  void encode(const float* own, uint32_t* code) {
    own_ = own;
    kept_.assign(1, {0, 0, 0});
    for (size_t codebook = 0; codebook < codebooks_; codebook++) extend(codebook);
    std::copy_n(paths_.data(), codebooks_, code);
    for (size_t sweep = 0; sweep < kMostSweeps && reconsider(code); sweep++) {
    }
  }

 private:
  // What each codeword of `codebook` adds to a code's codewords in the first `known` other
  // codebooks.
  void price(size_t codebook, const uint32_t* code, size_t known) {
    float* __restrict costs = costs_.data();
    std::copy_n(own_ + codebook * codewords_, codewords_, costs);
    for (size_t other = 0; other < known; other++) {
      if (other == codebook) continue;
      const float* paired =
          pairs_ + ((other * codewords_ + code[other]) * codebooks_ + codebook) * codewords_;
      for (size_t codeword = 0; codeword < codewords_; codeword++)
        costs[codeword] += paired[codeword];
    }
  }

  uint32_t cheapest() const { return kernels().least(costs_.data(), costs_.size()); }

  void extend(size_t codebook) {
    steps_.clear();  // the best so far, cheapest first
    for (uint32_t path = 0; path < kept_.size(); path++) {
      price(codebook, &paths_[path * codebooks_], codebook);
      for (size_t taken = 0; taken < std::min(width_, codewords_); taken++) {
        const uint32_t codeword = cheapest();
        const Step step{kept_[path].cost + costs_[codeword], path, codeword};
        if (steps_.size() == width_) {
          if (step.cost >= steps_.back().cost) break;
          steps_.pop_back();
        }
        steps_.insert(std::ranges::upper_bound(steps_, step.cost, {}, &Step::cost), step);
        costs_[codeword] = kInfinity;
      }
    }
    for (size_t i = 0; i < steps_.size(); i++) {
      std::copy_n(&paths_[steps_[i].path * codebooks_], codebook, &longer_[i * codebooks_]);
      longer_[i * codebooks_ + codebook] = steps_[i].codeword;
    }
    std::swap(paths_, longer_), std::swap(kept_, steps_);
  }

  bool reconsider(uint32_t* code) {
    bool changed = false;
    for (size_t codebook = 0; codebook < codebooks_; codebook++) {
      price(codebook, code, codebooks_);
      const uint32_t codeword = cheapest();
      if (costs_[codeword] < costs_[code[codebook]]) code[codebook] = codeword, changed = true;
    }
    return changed;
  }

  const float *pairs_, *own_ = nullptr;
  const size_t codebooks_, codewords_, width_;
  Buffer<float> costs_;
  std::vector<uint32_t> paths_, longer_;
  std::vector<Step> kept_, steps_;
};

}  // namespace

std::vector<uint32_t> beam_search(const float* own, size_t rows, const float* pairs,
                                  size_t codebooks, size_t codewords, size_t width) {
  std::vector<uint32_t> codes(rows * codebooks);
  Beam beam(pairs, codebooks, codewords, width);
  for (size_t row = 0; row < rows; row++) {
    beam.encode(own + row * codebooks * codewords, &codes[row * codebooks]);
  }
  return codes;
}

}  // namespace nearkin
