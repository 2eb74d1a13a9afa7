import os
import signal
import tempfile

from hypothesis import settings

os.environ["ENVWIRE_KEY"] = "the-key-that-all-tests-share-unless-they-set-another"
os.environ.pop("ENVWIRE_TOKEN", None)
os.environ["ENVWIRE_GRACE"] = "0"  # Or servers would wait for the leases that tests abandon.
os.environ["XDG_STATE_HOME"] = (_state := tempfile.TemporaryDirectory()).name
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

# A shell starts background jobs with Ctrl-C ignored, which the processes under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
