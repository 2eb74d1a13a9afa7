import os
import sys
from pathlib import Path

# Every process would compile the same games again. This folder goes when the suite's environment is rebuilt.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(sys.prefix, "compiled")))
