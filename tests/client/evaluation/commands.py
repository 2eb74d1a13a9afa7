"""Runs a verb in this process, which has the model SDKs loaded already."""

import contextlib
import io
import sys
from subprocess import CompletedProcess

import pytest

from envwire.cli import main
from tests.support import ROOT


def command(*arguments, state):
    """`state` is the user's state folder, which says what environments they have used."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        patch.setattr(sys, "argv", ["envwire", *map(str, arguments)])
        patch.setenv("XDG_STATE_HOME", str(state))
        patch.chdir(ROOT)
        try:
            main()
        except SystemExit as exit:
            print(exit.code, file=err)
            status = 1
    return CompletedProcess(arguments, status, out.getvalue(), err.getvalue())
