// Stored bytes. Every read is checked against the bounds, and each page against its checksum the
// first time that it is read, so no offset from a damaged file is ever followed.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <stdexcept>
#include <vector>

namespace nearkin {

struct Damaged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Region {
 public:
  static constexpr size_t kPageBytes = 1 << 16;
  using Verify = std::function<void(size_t page)>;  // throws if the page is damaged

  // `owner` keeps the bytes alive. Bytes that never left memory need no `verify`.
  Region(const uint8_t* data, size_t size, std::shared_ptr<void> owner, Verify verify)
      : data_(data),
        size_(size),
        owner_(std::move(owner)),
        verify_(std::move(verify)),
        verified_(verify_ ? size / kPageBytes + 1 : 0) {}

  Region(const Region&) = delete;

  size_t size() const { return size_; }

  const uint8_t* read(size_t start, size_t length) const {
    if (start > size_ || length > size_ - start) throw Damaged("an offset points outside its file");
    if (!verified_.empty() && length) {
      for (size_t page = start / kPageBytes; page <= (start + length - 1) / kPageBytes; page++) {
        if (verified_[page].load(std::memory_order_relaxed)) continue;
        verify_(page);
        verified_[page].store(true, std::memory_order_relaxed);
      }
    }
    return data_ + start;
  }

  template <class T>
  T at(size_t index) const {
    T value;
    std::memcpy(&value, read(index * sizeof(T), sizeof(T)), sizeof(T));
    return value;
  }

  // For prefetching only.
  const uint8_t* address(size_t start) const { return data_ + start; }

 private:
  const uint8_t* data_;
  size_t size_;
  std::shared_ptr<void> owner_;
  Verify verify_;
  mutable std::vector<std::atomic<bool>> verified_;
};

using RegionPtr = std::shared_ptr<const Region>;

}  // namespace nearkin
