"""The parts of OpenCV 4's `cv2.dnn` that deal with Darknet models."""
