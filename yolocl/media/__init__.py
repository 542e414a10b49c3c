"""Reading, writing and drawing on images. OpenCV is imported only here, and only when it is needed."""
