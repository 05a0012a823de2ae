// The rows of a segment that a search may return, with the segment as the search sees it.
#pragma once

#include "filter/selected_rows.h"
#include "search/segment.h"

namespace nearkin {

struct Selection : SelectedRows {
  Selection(std::shared_ptr<const SegmentView> view, SelectedRows rows)
      : SelectedRows(std::move(rows)), segment(std::move(view)) {
    if (size() != segment->rows()) throw std::invalid_argument("the rows are of another segment");
  }

  std::shared_ptr<const SegmentView> segment;
};

}  // namespace nearkin
