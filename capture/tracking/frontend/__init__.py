"""Visual odometry: each frame's tracks and pose."""
