"""Proof of calibration: simulation-based calibration, frequentist coverage, and false alarms."""
