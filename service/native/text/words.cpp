// The folded text is padded with NULs, which are in no word, so looking ahead needs no other bound.
#include "text/words.h"

#include <algorithm>
#include <array>

namespace nearkin {
namespace {

constexpr bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return c >= 'a' && c <= 'z'; }
constexpr char lower(char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; }

constexpr auto kIsInWord = [] {
  std::array<bool, 256> table;
  for (int c = 0; c < 256; c++) table[c] = is_letter(c) || is_digit(c) || c == '_' || !is_ascii(c);
  return table;
}();

bool is_in_word(char c) { return kIsInWord[static_cast<unsigned char>(c)]; }

// Requires that a word begins here.
const char* end_of_word(const char* at) {
  for (;; at++) {
    while (is_in_word(*at)) at++;
    if (*at != '.' || !is_digit(at[-1]) || !is_digit(at[1])) return at;
  }
}

// Of what joins a word that ends here to another; or 0.
size_t joint_size(const char* at) {
  const size_t size = *at == '-' || *at == '.' ? 1 : *at == ':' && at[1] == ':' ? 2 : 0;
  return size && is_in_word(at[size]) ? size : 0;
}

// Of a name such as C++ or C# that begins here; or 0.
size_t language_name_size(const char* at) {
  const size_t size = at[1] == '#' ? 2 : at[1] == '+' && at[2] == '+' ? 3 : 0;
  return size && is_letter(*at) && !is_in_word(at[size]) ? size : 0;
}

bool is_version(const char* at) {
  if (!is_digit(*at)) return false;
  while (is_digit(*at)) at++;
  return *at == '.' && is_digit(at[1]);
}

}  // namespace

std::span<const std::string_view> Splitter::split(std::string_view text) {
  fold(text);
  drop_version_marks();
  folded_.append(kPadding, 0);
  words_.clear();
  words_.reserve(text.size() / 4);
  for (const char *at = folded_.c_str(), *end = at + folded_.size(); at < end;) {
    if (!is_in_word(*at)) {
      at++;
    } else if (const size_t size = language_name_size(at)) {
      add({at, size});
      at += size;
    } else {
      at = add_joined_words(at);
    }
  }
  return words_;
}

void Splitter::fold(std::string_view text) {
  folded_.clear();
  folded_.reserve(text.size() + kPadding);
  char bits = 0;  // of all its bytes, since most texts have no such run
  for (const char c : text) bits |= c;
  for (auto at = text.begin(); at != text.end();) {
    const auto run = is_ascii(bits) ? text.end() : std::find_if_not(at, text.end(), is_ascii);
    folded_.append(at, run);
    at = std::find_if(run, text.end(), is_ascii);
    if (run != at) folded_ += fold_({run, at});
  }
  std::ranges::transform(folded_, folded_.begin(), [](char c) { return lower(c); });
}

// So that v1.2.3 is 1.2.3.
void Splitter::drop_version_marks() {
  constexpr char kDropped = 'V';  // which folded text never has
  bool has_any = false;
  for (size_t at = 0; (at = folded_.find('v', at)) != std::string::npos; at++) {
    if (!is_version(&folded_[at + 1]) || (at && is_in_word(folded_[at - 1]))) continue;
    folded_[at] = kDropped;
    has_any = true;
  }
  if (has_any) std::erase(folded_, kDropped);
}

// Returns where the last of them ends.
const char* Splitter::add_joined_words(const char* at) {
  for (const char* previous = nullptr;;) {
    const char* end = end_of_word(at);
    add({at, end});
    if (previous) add({previous, end});
    const size_t joint = joint_size(end);
    if (!joint) return end;
    previous = at;
    at = end + joint;
  }
}

// Underscores around a word may be emphasis, so it counts without them too.
inline void Splitter::add(std::string_view word) {
  words_.push_back(word);
  if (word.front() != '_' && word.back() != '_') return;
  const size_t first = word.find_first_not_of('_'), last = word.find_last_not_of('_');
  if (first != word.npos) words_.push_back(word.substr(first, last + 1 - first));
}

}  // namespace nearkin
