#include "storage/texts.h"

#include <algorithm>

namespace nearkin {

Texts::Texts(RegionPtr offsets, RegionPtr bytes, size_t count)
    : offsets_(offsets),
      bytes_(bytes),
      count_(count),
      width_(offsets->size() / (count + 1)),
      length_(count ? bytes->size() / count : 0) {
  if (width_ != 0 && width_ != 4 && width_ != 8) throw Damaged("a column has the wrong length");
}

void Texts::request(std::span<const uint32_t> positions) const {
  for_each_run(positions, [&](size_t first, size_t end) {
    offsets_->request(first * width_, (end - first + 1) * width_);
  });
  for_each_run(positions, [&](size_t first, size_t end) {
    bytes_->request(offset(first), offset(end) - offset(first));
  });
}

std::vector<uint32_t> Texts::order() const {
  std::vector<std::pair<std::string_view, uint32_t>> entries(count_);
  for (size_t i = 0; i < count_; i++) entries[i] = {(*this)[i], i};
  std::sort(entries.begin(), entries.end());
  std::vector<uint32_t> positions(count_);
  for (size_t i = 0; i < count_; i++) positions[i] = entries[i].second;
  return positions;
}

std::vector<uint32_t> Texts::run_starts(const Region& order) const {
  std::vector<uint32_t> starts;
  std::string_view last;
  for (size_t i = 0; i < count_; i++) {
    const std::string_view text = (*this)[order.at<uint32_t>(i)];
    if (i == 0 || text != last) starts.push_back(i);
    last = text;
  }
  return starts;
}

size_t Texts::rank(std::string_view key, bool inclusive, const Region* order) const {
  size_t low = 0, high = order ? order->size() / sizeof(uint32_t) : count_;
  while (low < high) {
    const size_t middle = (low + high) / 2;
    const int side = (*this)[order ? order->at<uint32_t>(middle) : middle].compare(key);
    if (side < 0 || (inclusive && side == 0)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

std::vector<int64_t> Texts::find(const Texts& keys, const Region* order) const {
  std::vector<int64_t> positions(keys.size(), -1);
  for (size_t i = 0; i < keys.size(); i++) {
    if (const size_t through = rank(keys[i], true, order)) {
      const uint32_t last = order ? order->at<uint32_t>(through - 1) : through - 1;
      if ((*this)[last] == keys[i]) positions[i] = last;
    }
  }
  return positions;
}

}  // namespace nearkin
