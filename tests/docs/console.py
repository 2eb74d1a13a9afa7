"""A page's Python session, in any interpreter. It reads blocks as JSON lines, and follows each with its argument."""

import ast
import asyncio
import json
import sys
import traceback

import envwire

sys.path[0] = ""
session = {"__name__": "__main__", "envwire": envwire}  # The one import that a page may leave out.
for line in sys.stdin:
    status = 0
    try:
        if waiting := eval(compile(*json.loads(line), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), session):
            asyncio.run(waiting)
    except Exception:
        traceback.print_exc()
        status = 1
    print(sys.argv[1], status, flush=True)
