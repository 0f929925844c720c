"""Video that arrives at its own pace, over WebRTC."""
