"""`warpvet calibrate`: where each tolerance lies between noise and error. docs/judging.md describes it."""
