"""Every way in which a call can fail. A failure is always one of these, and never a reward."""


class EnvwireError(Exception):
    """The root of envwire's errors."""


class InvalidRequest(EnvwireError):
    """The request is wrong: an unknown id or option, a task out of range, input past a limit."""


class InvalidState(EnvwireError):
    """The state has ended, was changed, or comes from another key or version."""


class StateLost(EnvwireError):
    """The state is genuine, but its episode cannot be brought back to it."""


class EnvironmentFailed(EnvwireError):
    """The environment raised an exception or gave an unusable result."""


class StepTimeout(EnvironmentFailed):
    """The environment ran for longer than its pool's timeout."""


class WorkerCrashed(EnvironmentFailed):
    """The environment took its process down, or ran out of memory."""


class Unavailable(EnvwireError):
    """No server could take the call. The SDK retries this before it raises it."""


class Unauthenticated(EnvwireError):
    """The token or a TLS certificate is missing or wrong."""


class HistoryNeeded(EnvwireError):
    """A worker must rebuild the episode. The SDK answers this itself, so its callers never see it."""
