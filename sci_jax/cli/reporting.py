"""How a command starts and ends: one line for a warning or a mistake, and the usual exit statuses."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any

from sci_jax.errors import CaptureWarning, InputError


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    from tqdm import tqdm

    tqdm.write(f"warning: {message}", sys.stderr)


def run_command(command: Callable[[], object]) -> int:
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # its complaints become our own messages
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # unwind, so that drafts are removed
    with warnings.catch_warnings():
        warnings.simplefilter("default", CaptureWarning)
        warnings.showwarning = _show_warning
        try:
            command()
        except InputError as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
        except OSError as error:
            print(
                f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}", file=sys.stderr
            )
            return 2
        except MemoryError as error:
            print(f"error: out of memory ({error})", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
            return 128 + signal.SIGINT
    return 0
