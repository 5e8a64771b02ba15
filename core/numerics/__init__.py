"""Arrays, compiling, vector maths, random streams, progress and messages."""
