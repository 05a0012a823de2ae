#include "text/numbered_words.h"

#include <bit>
#include <cstring>

namespace nearkin {
namespace {

bool is_short(std::string_view word) { return word.size() <= sizeof(uint64_t); }

// A short word is its own key, and needs no comparing. That of a longer one is its hash, with a
// first byte that begins no word.
uint64_t key_of(std::string_view word) {
  static_assert(Splitter::kPadding >= sizeof(uint64_t));
  if (!is_short(word)) return std::hash<std::string_view>()(word) << 8 | ' ';
  uint64_t bytes;
  std::memcpy(&bytes, word.data(), sizeof bytes);
  return bytes & ~uint64_t(0) >> (64 - 8 * word.size());
}

}  // namespace

void NumberedWords::add(std::string_view text) {
  const auto words = splitter_.split(text);
  keys_.resize(words.size());
  for (size_t i = 0; i < words.size(); i++) {
    __builtin_prefetch(&slots_[home_of(keys_[i] = key_of(words[i]))]);
  }
  for (size_t i = 0; i < words.size(); i++) numbers.push_back(number_of(words[i], keys_[i]));
  sizes.push_back(words.size());
}

size_t NumberedWords::home_of(uint64_t key) const {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return (key ^ key >> 32) * kGoldenRatio >> (64 - std::countr_zero(slots_.size()));
}

uint32_t NumberedWords::number_of(std::string_view word, uint64_t key) {
  size_t at = home_of(key);
  for (; slots_[at].key; at = after(at)) {
    const Slot slot = slots_[at];
    if (slot.key == key && (is_short(word) || (*this)[slot.number] == word)) return slot.number;
  }
  slots_[at] = {key, uint32_t(size())};
  letters_ += word;
  starts_.push_back(letters_.size());
  if (2 * size() > slots_.size()) grow();
  return size() - 1;
}

void NumberedWords::grow() {
  std::vector<Slot> old(2 * slots_.size());
  old.swap(slots_);
  for (const Slot slot : old) {
    if (!slot.key) continue;
    size_t at = home_of(slot.key);
    while (slots_[at].key) at = after(at);
    slots_[at] = slot;
  }
}

}  // namespace nearkin
