"""Prints the seconds that lifelines takes on a CSV file. It needs an environment of its own."""

import json
import sys
import time

import pandas as pd
from lifelines import CoxPHFitter

if __name__ == "__main__":
    frame, times = pd.read_csv(sys.argv[1]), []
    for _ in range(2 if len(frame) > 50_000 else 5):
        started = time.perf_counter()
        CoxPHFitter().fit(frame, "time", "event")
        times.append(time.perf_counter() - started)
    print(json.dumps({"seconds": min(times)}))
