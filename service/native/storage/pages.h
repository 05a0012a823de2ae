// Which pages of a stored array are ready to be read: verified and, in a mapped file, in memory.
//
// A page that is ready costs no system call. The kernel does not say when it evicts one, so whoever
// sees signs of that calls forget_residency(), and each page is then looked at once more.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <stdexcept>
#include <vector>

namespace nearkin {

// A read that would have to wait for the disk, on a thread that must not.
struct WouldWait : std::exception {};

// Whether this thread may wait for the disk. Returns the setting that it replaces.
bool allow_waiting(bool is_allowed);

// Runs every wait for the disk. The bindings replace it with one that releases the GIL.
extern void (*run_waiting)(const std::function<void()>& wait);

// An array's checksums: 8 bytes for each block of it.
struct Checksums {
  std::span<const uint8_t> stored;
  size_t block_bytes;  // a power of two, from a page to a group of pages
  std::function<void(size_t first_block, size_t end_block)> verify;  // throws if one is damaged
  bool is_mapped;  // whether the array and its checksums are in a file
};

class Pages {
 public:
  static constexpr size_t kBytes = 1 << 12;
  // Pages that are in memory are made ready this many bytes at a time, which is cheaper.
  static constexpr size_t kGroupBytes = 1 << 16;

  Pages(std::span<const uint8_t> data, Checksums checksums);

  static void forget_residency() { generation_++; }

  bool are_all_ready() const { return is_current(completed_in_); }

  // Here and below, the range must be within the array and not empty.
  bool are_ready(size_t start, size_t end) const {
    return are_all_ready() || (is_current(marked_in_) && ready_.has_all(start, end));
  }

  // Makes the range ready, or throws WouldWait. What was not requested comes by page faults, around
  // which the kernel reads ahead.
  void load(size_t start, size_t end);

  // Has the disk start on just this range, and does not wait for it.
  void request(size_t start, size_t end);

 private:
  // A bit for each page. Ranges are in bytes.
  class Bitmap {
   public:
    explicit Bitmap(size_t bytes) : words_(bytes / kBytes / 64 + 1) {}

    bool has_all(size_t start, size_t end) const {
      for (size_t page = start / kBytes; page * kBytes < end; page++) {
        if (!(words_[page / 64].load(std::memory_order_relaxed) >> page % 64 & 1)) return false;
      }
      return true;
    }

    size_t add(size_t start, size_t end);  // returns how many pages are new
    void clear();

   private:
    std::vector<std::atomic<uint64_t>> words_;
  };

  struct Range {
    size_t start, end;
  };

  static bool is_current(const std::atomic<uint32_t>& generation) {
    return generation.load(std::memory_order_acquire) ==
           generation_.load(std::memory_order_relaxed);
  }

  Range widened(size_t start, size_t end, size_t unit) const;
  std::span<const uint8_t> bytes_of(Range range) const;
  std::span<const uint8_t> unverified_checksums_of(Range range) const;
  bool is_in_memory(Range range) const;
  void load_part(size_t start, size_t end);
  void mark_ready(Range range);

  static inline std::atomic<uint32_t> generation_ = 1;

  std::atomic<uint32_t> completed_in_ = 0, marked_in_ = 0;  // generations
  Bitmap ready_, verified_;
  size_t ready_count_ = 0;
  std::span<const uint8_t> data_;
  Checksums checksums_;
  std::mutex marking_;
};

}  // namespace nearkin
