// The blocks that a query scans, in order, and the estimates of those that it has scanned.
#pragma once

#include <span>

#include "model/model.h"

namespace nearkin {

// Blocks are scanned kScanBlocks at a time, whatever their lists, and the next are prefetched
// meanwhile. So it should be kept filled to `wanted()`.
class BlockQueue {
 public:
  void clear() { blocks_.clear(), scanned_ = 0; }
  void push(Block block) { blocks_.push_back(block); }

  size_t size() const { return blocks_.size(); }
  size_t scanned() const { return scanned_; }
  size_t wanted() const { return scanned_ + 2 * kScanBlocks; }
  size_t bytes() const { return estimates_.size() * sizeof(float); }
  Block& operator[](size_t block) { return blocks_[block]; }

  // Scans the next few, up to the block `end`. Requires that there is one.
  void scan(const Model& model, const Scan& scan, size_t end) {
    const size_t count = std::min(kScanBlocks, end - scanned_);
    if (summaries_.size() < scanned_ + count) {
      summaries_.resize(2 * (scanned_ + count)), estimates_.resize(summaries_.size() * kBlockRows);
    }
    const Block* ahead = &blocks_[std::min(scanned_ + kScanBlocks, size() - count)];
    model.scan_kernel()(scan, &blocks_[scanned_], count, ahead, estimates(scanned_),
                        &summaries_[scanned_]);
    scanned_ += count;
  }

  // Of a scanned block. Those of the later ones follow its estimates, until the next scan.
  float* estimates(size_t block) { return estimates_.data() + block * kBlockRows; }
  Summary& summary(size_t block) { return summaries_[block]; }

 private:
  std::vector<Block> blocks_;
  size_t scanned_ = 0;
  Buffer<float> estimates_;
  std::vector<Summary> summaries_;
};

}  // namespace nearkin
