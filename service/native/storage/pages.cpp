#include "storage/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace nearkin {
namespace {

// A long range is loaded in parts, so that each is still in memory when it is verified.
constexpr size_t kPartBytes = 1 << 21;

thread_local bool may_wait = true;

#ifdef __linux__
using Flag = unsigned char;  // what mincore writes
#else
using Flag = char;
#endif

// The system's pages that hold these bytes. They may be larger than Pages::kBytes.
struct SystemPages {
  static inline const size_t kBytes = sysconf(_SC_PAGESIZE);

  explicit SystemPages(std::span<const uint8_t> bytes) {
    const size_t before = reinterpret_cast<uintptr_t>(bytes.data()) % kBytes;
    start = const_cast<uint8_t*>(bytes.data()) - before;
    count = bytes.empty() ? 0 : (before + bytes.size() + kBytes - 1) / kBytes;
  }

  bool are_in_memory() const {
    Flag flags[kPartBytes / Pages::kBytes + 1];
    if (count && mincore(start, count * kBytes, flags)) return false;
    return std::all_of(flags, flags + count, [](Flag flag) { return flag & 1; });
  }

  void request() const {
    if (count) madvise(start, count * kBytes, MADV_WILLNEED);
  }

  void await() const {
    for (size_t page = 0; page < count; page++) {
      [[maybe_unused]] const uint8_t byte = *static_cast<volatile uint8_t*>(start + page * kBytes);
    }
  }

  uint8_t* start;
  size_t count;
};

}  // namespace

bool allow_waiting(bool is_allowed) { return std::exchange(may_wait, is_allowed); }

void (*run_waiting)(const std::function<void()>&) = [](const std::function<void()>& wait) {
  wait();
};

Pages::Pages(std::span<const uint8_t> data, Checksums checksums)
    : ready_(data.size()), verified_(data.size()), data_(data), checksums_(std::move(checksums)) {}

void Pages::load(size_t start, size_t end) {
  for (size_t stop; start < end; start = stop) {
    stop = std::min(end, (start / kPartBytes + 1) * kPartBytes);
    if (!are_ready(start, stop)) load_part(start, stop);
  }
}

void Pages::load_part(size_t start, size_t end) {
  const size_t block = checksums_.block_bytes;
  Range range = widened(start, end, kGroupBytes);
  if (!is_in_memory(range)) {
    range = widened(start, end, verified_.has_all(start, end) ? kBytes : block);
    if (!is_in_memory(range)) {
      if (!may_wait) throw WouldWait();
      run_waiting([&] {
        SystemPages(bytes_of(range)).await();
        SystemPages(unverified_checksums_of(range)).await();
      });
    }
  }
  if (!verified_.has_all(range.start, range.end)) {
    checksums_.verify(range.start / block, (range.end + block - 1) / block);
    verified_.add(range.start, range.end);
  }
  mark_ready(range);
}

void Pages::request(size_t start, size_t end) {
  if (!checksums_.is_mapped || !may_wait) return;  // even starting a read can block
  // Bytes that are requested and then not read would otherwise cost system calls every time.
  if (end - start <= kGroupBytes && is_in_memory(widened(start, end, kGroupBytes))) {
    return load(start, end);
  }
  const bool is_verified = verified_.has_all(start, end);
  const Range range = widened(start, end, is_verified ? kBytes : checksums_.block_bytes);
  run_waiting([&] {
    SystemPages(bytes_of(range)).request();
    SystemPages(unverified_checksums_of(range)).request();
  });
}

Pages::Range Pages::widened(size_t start, size_t end, size_t unit) const {
  return {start / unit * unit, std::min(data_.size(), (end + unit - 1) / unit * unit)};
}

std::span<const uint8_t> Pages::bytes_of(Range range) const {
  return data_.subspan(range.start, range.end - range.start);
}

std::span<const uint8_t> Pages::unverified_checksums_of(Range range) const {
  if (verified_.has_all(range.start, range.end)) return {};
  const size_t first = range.start / checksums_.block_bytes;
  const size_t last = (range.end - 1) / checksums_.block_bytes;
  return checksums_.stored.subspan(8 * first, 8 * (last - first + 1));
}

bool Pages::is_in_memory(Range range) const {
  return !checksums_.is_mapped || (SystemPages(bytes_of(range)).are_in_memory() &&
                                   SystemPages(unverified_checksums_of(range)).are_in_memory());
}

void Pages::mark_ready(Range range) {
  const std::lock_guard lock(marking_);
  const uint32_t now = generation_;
  if (marked_in_ != now) {
    ready_.clear();
    ready_count_ = 0;
    marked_in_ = now;
  }
  ready_count_ += ready_.add(range.start, range.end);
  if (ready_count_ * kBytes >= data_.size()) completed_in_ = now;
}

size_t Pages::Bitmap::add(size_t start, size_t end) {
  size_t added = 0;
  for (size_t page = start / kBytes; page * kBytes < end; page++) {
    const uint64_t bit = uint64_t(1) << page % 64;
    added += !(words_[page / 64].fetch_or(bit, std::memory_order_relaxed) & bit);
  }
  return added;
}

void Pages::Bitmap::clear() {
  for (std::atomic<uint64_t>& word : words_) word.store(0, std::memory_order_relaxed);
}

}  // namespace nearkin
