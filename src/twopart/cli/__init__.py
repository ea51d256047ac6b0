"""The `twopart` command."""

import sys
import warnings
from collections.abc import Sequence

from twopart.errors import TwopartError, TwopartWarning, tell


def main(arguments: Sequence[str] | None = None) -> int:
    from cyclopts import CycloptsError

    from twopart.cli.commands import app

    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", TwopartWarning)
            warnings.showwarning = lambda message, *_: tell(f"Warning: {message}")
            app(arguments, exit_on_error=False, print_error=False, result_action="return_value")
    except (TwopartError, CycloptsError) as error:
        tell(str(error))
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
