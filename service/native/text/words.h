// Where words begin and end. What Unicode has to say of that is in nearkin/text/words.py.
//
// Underscores, and points between digits, are part of a word: TIME_WAIT and 1.2.3 are one each.
// Where words are joined, as in ERR-4012 or std::vector, each adjacent pair is a word too.
//
// Stored segments hold these words, so a change to them needs a new `Analyzer.signature`.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace nearkin {

// Gives the plain form of a run of characters that are outside ASCII. Any that it leaves outside
// ASCII count as letters.
using Fold = std::function<std::string(std::string_view)>;

class Splitter {
 public:
  static constexpr size_t kPadding = 8;  // bytes that may be read past the end of any word

  explicit Splitter(Fold fold) : fold_(std::move(fold)) {}

  // The words of some UTF-8, in lower case. They are valid until the next call.
  std::span<const std::string_view> split(std::string_view text);

 private:
  void fold(std::string_view text);
  void drop_version_marks();
  const char* add_joined_words(const char* at);
  void add(std::string_view word);

  Fold fold_;
  std::string folded_;
  std::vector<std::string_view> words_;
};

}  // namespace nearkin
