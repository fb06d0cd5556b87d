"""2D template matching: scores over every pose, their statistics, and detection."""
