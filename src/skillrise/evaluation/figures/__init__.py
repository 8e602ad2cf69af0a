"""`report --figure`: success by position and learning curves, drawn with matplotlib."""
