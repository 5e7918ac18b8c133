"""Checks our detectors against MMDetection's, which runs in an environment of its own."""
