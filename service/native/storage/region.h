// Stored bytes. Every read is checked against the bounds, and each page against its checksum the
// first time that it is read, so no offset from a damaged file is ever followed.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>

#include "storage/pages.h"

namespace nearkin {

struct Damaged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Calls visit(first, end) for each run of consecutive positions.
template <class Visit>
void for_each_run(std::span<const uint32_t> positions, Visit visit) {
  for (size_t i = 0; i < positions.size();) {
    const size_t first = positions[i++];
    size_t end = first + 1;
    for (; i < positions.size() && positions[i] == end; i++) end++;
    visit(first, end);
  }
}

class Region {
 public:
  // `owner` keeps the bytes alive. Bytes that never left memory need no `checksums`.
  Region(const uint8_t* data, size_t size, std::shared_ptr<void> owner,
         std::optional<Checksums> checksums = {})
      : data_(data), size_(size), owner_(std::move(owner)) {
    if (checksums) pages_.emplace(std::span(data, size), std::move(*checksums));
  }

  Region(const Region&) = delete;

  size_t size() const { return size_; }

  // Throws WouldWait if the bytes are not in memory, and this thread may not wait for them.
  const uint8_t* read(size_t start, size_t length) const {
    if (!is_ready(start, length)) [[unlikely]] {
      pages_->load(start, start + length);
    }
    return data_ + start;
  }

  template <class T>
  T at(size_t index) const {
    T value;
    std::memcpy(&value, read(index * sizeof(T), sizeof(T)), sizeof(T));
    return value;
  }

  // Has the disk start on bytes that are about to be read. Scattered reads that are all requested
  // first run in parallel, and read nothing but their own pages.
  void request(size_t start, size_t length) const {
    if (!is_ready(start, length)) [[unlikely]] {
      pages_->request(start, start + length);
    }
  }

  // Requests rows of one width, those that follow each other together.
  void request_rows(std::span<const uint32_t> positions, size_t width) const {
    if (!pages_ || pages_->are_all_ready()) return;
    for_each_run(positions,
                 [&](size_t first, size_t end) { request(first * width, (end - first) * width); });
  }

  // For prefetching into the processor's cache only.
  const uint8_t* address(size_t start) const { return data_ + start; }

 private:
  bool is_ready(size_t start, size_t length) const {
    if (start > size_ || length > size_ - start) throw Damaged("an offset points outside its file");
    return !pages_ || !length || pages_->are_ready(start, start + length);
  }

  const uint8_t* data_;
  size_t size_;
  mutable std::optional<Pages> pages_;
  std::shared_ptr<void> owner_;
};

using RegionPtr = std::shared_ptr<const Region>;

}  // namespace nearkin
