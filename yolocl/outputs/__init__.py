"""What a job writes: logs, copies, labels and its resume record."""
