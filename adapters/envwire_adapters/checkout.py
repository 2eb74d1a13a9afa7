"""Imports a library that is not on PyPI from the user's own checkout of it."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from envwire import EnvwireError, InvalidRequest


@dataclass(frozen=True)
class Checkout:
    repository: str
    """Its owner and name on GitHub."""
    marker: str
    """A file of the library's, from where imports start. A stranger's package of the same name lacks it."""
    needs: str
    """What else must be installed, as a noun phrase."""
    source: str = ""
    """The folder of the repository in which imports start."""

    @contextmanager
    def loading(self, path: str | Path | None) -> Iterator[Path]:
        """Import and load inside this, which gives the folder where imports start, and words what is missing."""
        root = self._make_importable(path)
        try:
            yield root
        except EnvwireError:
            raise
        except FileNotFoundError as error:
            raise InvalidRequest(f"{self.repository} lacks a file: {error}. It needs {self.needs}.") from error
        except Exception as error:  # A missing Java or language model is no ImportError.
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            raise InvalidRequest(
                f"{self.repository} does not load in {sys.executable} ({cause}). It needs {self.needs}."
            ) from error

    def _make_importable(self, path: str | Path | None) -> Path:
        advice = f"Clone https://github.com/{self.repository}, which is not on PyPI, and give its folder as `path`."
        given = None if path is None else Path(str(path), self.source).expanduser().resolve()
        if given and not (given / self.marker).is_file():
            raise InvalidRequest(f"{path} has no {Path(self.source, self.marker)}. {advice}")
        if given and str(given) not in sys.path:
            sys.path.append(str(given))  # Last, so that its `tests` or `setup` hides none of the user's.
        package = Path(self.marker).parts[0]
        spec = importlib.util.find_spec(package)
        folders = spec.submodule_search_locations if spec else None
        if not folders:
            raise InvalidRequest(f"{self.repository} is not installed. {advice}")
        root = Path(next(iter(folders))).resolve().parent
        if not (root / self.marker).is_file():
            raise InvalidRequest(f"the {package} in {root} is another project's; uninstall it. {advice}")
        if given and root != given:
            raise InvalidRequest(
                f"this Python already has {package} from {root}; use that one, or give {path} a pool of its own"
            )
        return root
