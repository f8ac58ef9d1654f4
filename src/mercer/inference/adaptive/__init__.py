"""The parts of the adaptive tests. Each is fitted to pooled rows, and never sees a label."""
