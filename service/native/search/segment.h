// A segment as a search sees it.
#pragma once

#include "model/model.h"
#include "storage/codes.h"
#include "storage/mask.h"
#include "storage/texts.h"

namespace nearkin {

constexpr size_t kVectorBytesAhead = 6144;

// The entries of one namespace's rows, stored a second time by themselves. They can only be
// scanned.
struct Excerpt {
  Range rows;
  std::shared_ptr<const Codes> codes;
};

// Its rows' vectors, a model's codes of them, or both. Searches select only rows that it has.
struct DenseField {
  RegionPtr vectors;  // null when only codes are kept
  bool halves;        // whether the vectors are float16
  size_t dimension;
  std::shared_ptr<const Model> model;  // null, like the codes, until the rows are encoded
  std::shared_ptr<const Codes> codes;
  std::vector<Excerpt> excerpts;  // in the order of their rows
  RegionPtr slots;                // each row's place among the vectors; null if every row has one

  size_t slot(size_t position) const { return slots ? slots->at<uint32_t>(position) : position; }

  size_t vector_bytes() const { return dimension * (halves ? 2 : 4); }

  const uint8_t* vector(size_t position) const {
    return vectors->read(slot(position) * vector_bytes(), vector_bytes());
  }

  // Has the disk start on the vectors that are about to be scored, unless they are in memory.
  void prefetch_vectors(const uint32_t* positions, size_t count) const {
    if (!slots) return vectors->request_rows({positions, count}, vector_bytes());
    for (size_t i = 0; i < count; i++) {
      vectors->request(slot(positions[i]) * vector_bytes(), vector_bytes());
    }
  }

  // For prefetching into the processor's cache, as is how many rows before it is scored.
  const uint8_t* address(size_t position) const {
    return vectors->address(slot(position) * vector_bytes());
  }
  size_t rows_ahead() const {
    return std::clamp<size_t>(kVectorBytesAhead / vector_bytes(), 2, 16);
  }
};

// The columns and fields of a segment that a search reads.
struct SegmentView {
  std::shared_ptr<const Texts> ids, metadata;
  DenseField dense;

  size_t rows() const { return ids->size(); }
};

}  // namespace nearkin
