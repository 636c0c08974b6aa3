"""What lies beside an image in a training sample: boxes, masks and keypoints, which move with it."""
