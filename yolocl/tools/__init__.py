"""What examines a loaded network: timing, tuning and verifying."""
