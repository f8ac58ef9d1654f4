import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # Before NumPy loads: the order of a sum follows the number of threads.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    from benchmarks.seeded.runner import main

    sys.exit(main(Path(__file__).parent / "cases"))
