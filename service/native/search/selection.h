// The rows of a segment that a search may return, with the segment as the search sees it.
#pragma once

#include "filter/selected_rows.h"
#include "search/segment.h"

namespace nearkin {

struct Selection : SelectedRows {
  Selection(std::shared_ptr<const SegmentView> view, SelectedRows rows)
      : SelectedRows(std::move(rows)), segment(std::move(view)) {
    if (size() != segment->rows()) throw std::invalid_argument("the rows are of another segment");
    codes = segment->dense.codes.get();
    const auto& excerpts = segment->dense.excerpts;
    const auto next = std::ranges::partition_point(
        excerpts, [&](const Excerpt& excerpt) { return excerpt.rows.end < range().end; });
    if (next != excerpts.end() && next->rows.first <= range().first) codes = next->codes.get();
    coded_rows = codes ? codes->size() / segment->dense.model->entries_per_row() : 0;
  }

  std::shared_ptr<const SegmentView> segment;
  // What a probe scans for them, which is the segment's codes or an excerpt, and how many rows
  // that has.
  const Codes* codes;
  size_t coded_rows;
};

}  // namespace nearkin
