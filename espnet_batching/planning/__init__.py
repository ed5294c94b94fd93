"""Cost, cells, epochs and measures: arrays in, arrays out."""
