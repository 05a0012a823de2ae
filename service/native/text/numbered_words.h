// The words of many texts. Distinct words are numbered from 0, in the order in which they come.
#pragma once

#include <cstdint>

#include "text/words.h"

namespace nearkin {

class NumberedWords {
 public:
  explicit NumberedWords(Fold fold) : splitter_(std::move(fold)) {}

  void add(std::string_view text);

  // The distinct words.
  size_t size() const { return starts_.size() - 1; }
  std::string_view operator[](size_t number) const {
    return {letters_.data() + starts_[number], starts_[number + 1] - starts_[number]};
  }

  std::vector<uint32_t> numbers;  // of each text's words, end to end
  std::vector<uint32_t> sizes;    // how many words each text has

 private:
  // A place in a hash table. No word has the key 0, which marks an empty one.
  struct Slot {
    uint64_t key = 0;
    uint32_t number = 0;
  };

  size_t home_of(uint64_t key) const;
  size_t after(size_t slot) const { return (slot + 1) & (slots_.size() - 1); }
  uint32_t number_of(std::string_view word, uint64_t key);
  void grow();

  Splitter splitter_;
  std::string letters_;  // of the distinct words, end to end
  std::vector<size_t> starts_{0};
  std::vector<Slot> slots_ = std::vector<Slot>(256);  // a power of two, and at most half full
  std::vector<uint64_t> keys_;                        // of one text's words
};

}  // namespace nearkin
