"""What leaves the tracker: training views, their masks, and advice."""
