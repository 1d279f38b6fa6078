"""Says what an exception means: a fault of the code under test, a full GPU, or a fault of ours."""

import contextlib
import re
import traceback
from collections.abc import Iterator

from warpvet.worker import Message

KERNEL_FILE = "warpvet_kernel.py"
PROBLEM_FILE = "warpvet_problem.py"

_CAUSES = (
    ("stray_access", re.compile(r"illegal memory access|illegal address")),
    ("device_full", re.compile(r"CUDA (error: )?out of memory|\[CUDA\]: out of memory|_STATUS_ALLOC_FAILED")),
    ("memory_limit", re.compile(r"^MemoryError|DefaultCPUAllocator|std::bad_alloc")),
    ("resources", re.compile(r"^OutOfResources|too many resources requested|uses too much shared data")),
    # These leave the CUDA context unusable.
    ("crash", re.compile(r"misaligned address|device-side assert|illegal instruction|launch failure|hardware stack")),
)
_SHORTAGE = re.compile(r"out of memory|OutOfMemory|ALLOC_FAILED|No space left")


class Obstacle(Exception):
    """No verdict is possible, and the code under test is not to blame."""


class Unrolled(BaseException):
    """It ends a compilation as a deadline would, so neither Triton nor the kernel's own fallback may catch it."""


class Failed(Exception):
    """The code under test failed."""

    def __init__(self, cause: str, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.cause, self.message, self.line = cause, message, line

    def encode(self) -> Message:
        return {"cause": self.cause, "message": self.message, "line": self.line}


@contextlib.contextmanager
def foreign_code() -> Iterator[None]:
    """Whatever is raised inside is the doing of the code under test."""
    try:
        yield
    except (Obstacle, Failed):
        raise
    except Unrolled as error:
        raise Failed("unrolled", str(error), _line(error)) from None
    except SystemExit as error:
        raise Failed("crash", f"it calls exit({error.code!r})", _line(error)) from None
    except BaseException as error:
        raise _classify(error) from None


def describe_trouble(error: BaseException) -> Message:
    """The reply to a request that raised."""
    if isinstance(error, Obstacle):
        return {"obstacle": str(error)}
    failed = error if isinstance(error, Failed) else _classify(error)
    # A device reports a kernel's fault at some later call, which may be ours.
    if isinstance(error, Failed) or failed.cause != "exception" or "CUDA error" in failed.message:
        return {"failure": failed.encode()}
    place = traceback.extract_tb(error.__traceback__)[-1]
    return {"obstacle": f"internal error in {place.name}, line {place.lineno}: {failed.message}"}


def tells_of_shortage(reply: Message) -> bool:
    """Whether the trouble in a reply, if any, may be that something else holds the memory or the disk."""
    failure = reply.get("failure", {})
    words = failure.get("message") or reply.get("obstacle", "")
    return failure.get("cause") in ("device_full", "memory_limit") or bool(_SHORTAGE.search(words))


def _classify(error: BaseException) -> Failed:
    message = f"{type(error).__name__}: {_gist(error)}".removesuffix(": ")
    cause = next((cause for cause, pattern in _CAUSES if pattern.search(message)), "exception")
    if cause == "stray_access":
        # The line is that of whichever call came next.
        return Failed(cause, "the GPU reports an access to unmapped memory")
    return Failed(cause, message.removeprefix("CannotJudge: "), _line(error))


def _gist(error: BaseException) -> str:
    """One line of a message that may be a compiler's whole log."""
    if isinstance(error, SyntaxError):
        return error.msg
    if type(error).__module__.startswith("triton.compiler"):
        if error.__cause__ is not None:
            return _gist(error.__cause__)
        return str(getattr(error, "error_message", None) or error).strip()[-500:]
    try:
        lines = str(error).strip().splitlines()
    except Exception:
        return ""
    diagnostics = [line for line in lines[1:] if re.search(r"\berror ?:", line)]
    line = (diagnostics or lines or [""])[0]
    return re.sub(r"(?<![\w.])/\S*/(?=[\w.]+\.(cu|cpp|py)\b)", "", line)[:500]


def _line(error: BaseException) -> int:
    ours = (KERNEL_FILE, PROBLEM_FILE)
    if isinstance(error, SyntaxError) and (error.filename or "").endswith(ours):
        return error.lineno or 0
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename.endswith(ours)]
    return lines[-1] if lines else 0
