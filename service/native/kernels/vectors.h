// The compiler's vector types at the width that the including file sets as kLanes.
#pragma once

typedef float Floats __attribute__((vector_size(4 * kLanes)));
typedef int32_t Ints __attribute__((vector_size(4 * kLanes)));

template <class Vector>
Vector load(const void* from) {
  Vector value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class Vector>
void store(void* to, Vector value) {
  __builtin_memcpy(to, &value, sizeof value);
}

inline Floats splat(float value) { return value - Floats{}; }

// Sixteen-bit sums of byte entries are safe for this many tables.
constexpr size_t kTablesPerChunk = 256;

constexpr size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
