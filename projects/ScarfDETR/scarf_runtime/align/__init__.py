"""Finds how two cameras lie to each other, in space and in time, from what they both show."""
