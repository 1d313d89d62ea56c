"""Runs the kiln executable that came with this package."""

import os
import signal
import sys

from kiln import _api


def main() -> None:
    program = _api.PREFIX / "bin/kiln"
    if not program.exists():
        sys.exit("this package has no executable; install the wheel that scripts/package makes")
    # Python ignores this signal, and the executable would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
