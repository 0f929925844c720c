"""Place recognition, loop closing and the merging of segments."""
