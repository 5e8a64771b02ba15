"""Run the Python examples of the README and the manual. A page's blocks share their variables."""

import contextlib
import re
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

if __name__ == "__main__":
    plt.switch_backend("Agg")
    docs = Path(__file__).resolve().parent
    for page in (docs.parent / "README.md", *sorted(docs.glob("*.md"))):
        blocks, names = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M), {}
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for number, block in enumerate(blocks, start=1):
                exec(compile(block, f"{page.name}, example {number}", "exec"), names)
        plt.close("all")
        print(f"{page.name}: ran {len(blocks)} examples")
