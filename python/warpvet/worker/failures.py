"""Says what an exception means: a fault of the code under test, a full GPU, or a fault of ours."""

import contextlib
import functools
import os
import re
import traceback
import types
from collections.abc import Iterator

from warpvet.protocol.messages import BadContract, CannotRun, Failure, FailureCause, SourceLine
from warpvet.worker.source_lines import line_of

# The driver tells its errors apart only in words. These choose among failures, and never excuse one.
_CAUSES: tuple[tuple[FailureCause, re.Pattern[str]], ...] = (
    ("stray_access", re.compile(r"illegal memory access|illegal address")),
    # The last is said of a GPU that has no room for another context.
    ("device_full", re.compile(r"CUDA( error:|\]:)? out of memory|_STATUS_ALLOC_FAILED|is/are busy or unavailable")),
    ("memory_limit", re.compile(r"^MemoryError|DefaultCPUAllocator|std::bad_alloc")),
    ("resources", re.compile(r"^OutOfResources|too many resources requested|uses too much shared data")),
    # These leave the CUDA context unusable.
    ("crash", re.compile(r"misaligned address|device-side assert|illegal instruction|launch failure|hardware stack")),
)
# Triton quotes the error that its compiler met.
_SLIP = re.compile(r"^(NameError|UnboundLocalError):|: NameError\(|AttributeError\W+module '")
_BAD_GRID = re.compile(r"CUDA\]?( error)?: invalid (configuration )?argument")
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Obstacle(Exception):
    """No verdict is possible, and the code under test is not to blame."""

    def __init__(self, reason: str, inside_launch: bool = False) -> None:
        super().__init__(reason)
        self.inside_launch = inside_launch


class Contradiction(Exception):
    """The contract does not fit the problem."""


class _GivenUp(BaseException):
    """It acts as a deadline would, so neither Triton nor the kernel's own fallback may catch it."""


class Unrolled(_GivenUp):
    """It ends a compilation that would take too long."""


class Abandoned(_GivenUp):
    """It ends a call part way, whose further launches or tensors would take too long."""


class Failed(Exception):
    """The code under test failed."""

    def __init__(
        self, cause: FailureCause, message: str, line: SourceLine | None = None, error: BaseException | None = None
    ) -> None:
        super().__init__(message)
        self.cause, self.message, self.line, self.error = cause, message, line, error

    def encode(self) -> Failure:
        return Failure(
            cause=self.cause,
            message=self.message,
            line=self.line or SourceLine(),
            is_slip=bool(_SLIP.search(self.message)),
            is_bad_grid=bool(_BAD_GRID.search(self.message)),
            in_backward=self.error is not None and _comes_from_backward(self.error),
        )


@contextlib.contextmanager
def foreign_code() -> Iterator[None]:
    """Whatever is raised inside is the doing of the code under test."""
    try:
        yield
    except SystemExit as error:
        raise Failed("crash", f"it calls exit({error.code!r})", line_of(error)) from None
    except BaseException as error:
        if isinstance(error, Obstacle | Contradiction | Failed) and _is_ours(error):
            raise
        if isinstance(error, _GivenUp) and _is_ours(error):
            raise Failed("unrolled", str(error), line_of(error)) from None
        raise _classify(error) from None


def describe_trouble(error: BaseException, has_run_kernel: bool) -> BadContract | CannotRun | Failure:
    """The reply to a request that raised. Once a kernel has run here, our own code may break because of it."""
    if isinstance(error, Contradiction):
        return BadContract(reason=str(error))
    if isinstance(error, Obstacle):
        return CannotRun(reason=str(error), inside_launch=error.inside_launch)
    failed = error if isinstance(error, Failed) else _classify(error)
    if isinstance(error, Failed) or failed.cause != "exception":
        return failed.encode()
    if has_run_kernel:
        return Failure(cause="crash", message=f"it leaves its process broken: {failed.message}")
    place = traceback.extract_tb(error.__traceback__)[-1]
    return CannotRun(reason=f"internal error in {place.name}, line {place.lineno}: {failed.message}")


def frames_of(error: BaseException) -> list[types.FrameType]:
    """From the outermost to the one that raised it."""
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def _comes_from_backward(error: BaseException) -> bool:
    """PyTorch gives a custom operation that has no backward one that only raises, which is none of the kernel's."""
    frames = frames_of(error)
    is_missing = bool(frames) and str(frames[-1].f_globals.get("__name__")).startswith("torch._library")
    return not is_missing and any(frame.f_code.co_qualname.startswith("BackwardCFunction.") for frame in frames)


def _is_ours(error: BaseException) -> bool:
    """The kernel can import our exceptions and raise them."""
    return frames_of(error)[-1].f_code.co_filename.startswith(_OUR_FOLDER)


def _classify(error: BaseException) -> Failed:
    message = f"{type(error).__name__}: {gist(error)}".removesuffix(": ")
    cause: FailureCause = next((cause for cause, pattern in _CAUSES if pattern.search(message)), "exception")
    if cause == "stray_access":
        # The line is that of whichever call came next.
        return Failed(cause, "the GPU reports an access to unmapped memory", None, error)
    if isinstance(error, FileNotFoundError | PermissionError) and str(error.filename).startswith("/"):
        message += " (it may read only its own modules, and what --allow-read names)"
    return Failed(cause, message.removeprefix("CannotJudge: "), line_of(error), error)


def as_plain_exception(failed: Failed) -> Failed:
    """For a failure whose words named a cause that is not there."""
    assert failed.error is not None
    return Failed(
        "exception", f"{type(failed.error).__name__}: {gist(failed.error)}", line_of(failed.error), failed.error
    )


@functools.singledispatch
def gist(error: BaseException) -> str:
    """One line of a message that may be a compiler's whole log. A language may register its own errors."""
    if isinstance(error, SyntaxError):
        return error.msg
    try:
        # Some compilers colour their messages.
        lines = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).strip().splitlines()
    except Exception:
        return ""
    diagnostics = [line for line in lines[1:] if re.search(r"\berror ?:", line)]
    line = (diagnostics or lines or [""])[0]
    return re.sub(r"(?<![\w.])/\S*/(?=[\w.]+\.(cu|cpp|py)\b)", "", line)[:500]
