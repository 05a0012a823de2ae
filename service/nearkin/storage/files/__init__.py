"""Where files are kept: in a folder, or in a bucket behind a cache. `base` is the seam."""
