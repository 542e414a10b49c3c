"""A regular package, or any other `tests` in the environment would hide it. deepstack-python installs one."""
