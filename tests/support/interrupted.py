"""Runs a command again and again, each time stopped one operation on the disk later, and keeps what each left.

python tests/support/interrupted.py kill|full START RESULTS ARGUMENT...
"""

import errno
import itertools
import os
import shutil
import sys

from consistent_preproc.backends.onnx import checking  # noqa: F401
from consistent_preproc.cli import main
from consistent_preproc.exporting import ckit, golden  # noqa: F401  (imported once, not in every fork)
from consistent_preproc.mistakes.probes import lossless_probes

# A few cases are written in the same way as a hundred, each of which would be one more run.
golden.Recorder.add_all_probes = lambda recorder, sizes: recorder.add_probes(lossless_probes(recorder._spec))

CHANGES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.chmod", "ctypes.dlsym")


def stop_at(number, how):
    operations = itertools.count()

    def hook(event, arguments):
        is_write = event == "open" and isinstance(arguments[1], str) and set(arguments[1]) & set("w+")
        if (is_write or event in CHANGES) and next(operations) == number:
            os.write(reached, b"x")
            if how == "kill":
                os.kill(os.getpid(), 9)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sys.addaudithook(hook)


how, start, results, *arguments = sys.argv[1:]
for number in itertools.count():
    folder = shutil.copytree(start, f"{results}/{number}")
    was_reached, reached = os.pipe()
    if not os.fork():
        os.chdir(folder)
        sys.argv[1:], sys.dont_write_bytecode = arguments, True
        stop_at(number, how)
        try:
            main()
        except SystemExit as stop:
            os._exit(stop.code or 0)
    os.close(reached)
    print("status", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    if not os.read(was_reached, 1):
        break
