import os
import platform
import subprocess
import sys

import pytest

CODE = """
import resource, numpy as np
from mercer import mmd2

def faults_for_four_megabytes():
    np.ones(1 << 17)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(50):
        [np.ones(1 << 17) for _ in range(4)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

print(faults_for_four_megabytes())
mmd2([0, 1], [2, 3])
print(faults_for_four_megabytes())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the thresholds are glibc's")
def test_freed_memory_is_reused_from_the_first_call_and_not_from_the_import():
    plain = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    output = subprocess.check_output([sys.executable, "-c", CODE], env=plain)
    after_import, after_call = map(int, output.split())
    assert after_call < after_import / 10
