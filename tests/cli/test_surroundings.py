"""Signals and shortages, each in a process of its own."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals, limits and /dev/full")
RUN = "import sys; from bothways.cli.main import run; sys.exit(run())"
FROM_INPUT = ["mean", "x", "--data", "-"]
ROWS = b"x\n" + b"1.5\n2.5\n" * 300_000


def started(code, arguments, folder, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"TMPDIR": str(folder)}
    return subprocess.Popen([sys.executable, "-c", code, *arguments], env=environment, **pipes | options)


@pytest.mark.parametrize(
    ("code", "number", "status"),
    [
        (RUN, signal.SIGTERM, -signal.SIGTERM),
        (RUN, signal.SIGINT, 130),
        ("import bothways as bw; bw.mean('x', data='-')", signal.SIGHUP, -signal.SIGHUP),
    ],
)
def test_a_signal_leaves_no_data_behind(code, number, status, tmp_path):
    # A shell ignores some signals in its background jobs, and children inherit that.
    default = "signal.default_int_handler" if number == signal.SIGINT else "signal.SIG_DFL"
    with started(
        f"import signal; signal.signal({int(number)}, {default}); {code}", FROM_INPUT, tmp_path
    ) as child:
        child.stdin.write(ROWS)
        child.stdin.flush()
        assert any(path.is_file() for path in tmp_path.rglob("*"))
        while child.poll() is None:
            child.send_signal(number)
            time.sleep(0.2)
        assert (child.returncode, child.stderr.read()) == (status, b"")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("module", ["cyclopts", "numpy", "scipy.special._ufuncs"])
def test_ctrl_c_during_an_import_is_quiet(module, tmp_path):
    hook = (
        "import signal, sys; signal.signal(2, signal.default_int_handler); "
        f"sys.addaudithook(lambda on, x: on == 'import' and x[0] == {module!r} and signal.raise_signal(2))"
    )
    with started(f"{hook}; {RUN}", ["proportion", "3/4"], tmp_path) as child:
        assert (child.communicate(), child.returncode) == ((b"", b""), 130)


def test_a_full_disk_under_the_output_is_one_message(tmp_path):
    with (
        Path("/dev/full").open("wb") as full,
        started(RUN, ["proportion", "3/4"], tmp_path, stdout=full) as child,
    ):
        assert (child.communicate()[1], child.returncode) == (b"bothways: No space left on device.\n", 1)


def test_a_full_temporary_folder_is_named(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))"
    with started(f"{limit}; {RUN}", FROM_INPUT, tmp_path) as child:
        [message] = child.communicate(ROWS)[1].splitlines()
    assert b"TMPDIR" in message
    assert not list(tmp_path.iterdir())
