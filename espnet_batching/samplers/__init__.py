"""ESPnet samplers over the planner, and the table of batch types."""
