// A vector whose storage starts on a cache line, so that 64-byte loads do not straddle two.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <vector>

namespace nearkin {

template <class T>
struct LineAllocator {
  using value_type = T;
  static constexpr std::align_val_t kLine{64};

  LineAllocator() = default;
  template <class U>
  LineAllocator(const LineAllocator<U>&) {}
  T* allocate(size_t count) { return static_cast<T*>(::operator new(count * sizeof(T), kLine)); }
  void deallocate(T* memory, size_t) { ::operator delete(memory, kLine); }
  bool operator==(const LineAllocator&) const = default;
};

template <class T>
using Buffer = std::vector<T, LineAllocator<T>>;

constexpr size_t round_up(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

// Into the processor's cache.
inline void prefetch(const void* start, size_t bytes) {
  const uintptr_t first = reinterpret_cast<uintptr_t>(start);
  for (uintptr_t line = first & ~uintptr_t(63); line < first + bytes; line += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(line));
    asm volatile("");  // GCC drops a call that does nothing but prefetch
  }
}

}  // namespace nearkin
