"""The parts of tools/benchmark_yolo.py."""
