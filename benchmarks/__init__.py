"""Benchmarks and calibration. Run `python -m benchmarks` or `python -m benchmarks.calibration`."""
