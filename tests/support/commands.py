"""Running `fairness-suite` in this process."""

import contextlib
import io

from fairness_suite.cli import main


def command(*arguments):
    """The exit status, and all that was printed."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        status = main(list(map(str, arguments)))
    return status, printed.getvalue()
