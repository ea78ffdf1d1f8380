import subprocess
import sys

INTERRUPTED_START = """
from unmurk.correction import workers

submit = workers.ThreadPoolExecutor.submit

def interrupted(*arguments):
    submit(*arguments)
    raise KeyboardInterrupt

workers.ThreadPoolExecutor.submit = interrupted
try:
    workers.pool()
except KeyboardInterrupt:
    raise SystemExit(3)
"""


def test_ctrl_c_while_the_workers_start_does_not_hang():
    ended = subprocess.run([sys.executable, "-c", INTERRUPTED_START], timeout=60)
    assert ended.returncode == 3
