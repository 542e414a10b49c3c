"""From the device's candidates to `Detections`: boxes and NMS."""
