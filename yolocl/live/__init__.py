"""Live detection. Each part has its own thread and takes only the newest of what the part before it made.

    cameras -> model -> window, web page, recorders

There is no queue, so a slow part skips frames, adds no delay, and holds up no other.
"""
