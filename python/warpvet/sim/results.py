import dataclasses


@dataclasses.dataclass(frozen=True)
class Finding:
    kind: str
    severity: str
    """A "fault" can change the result. A "departure" leaves the ISA's text, and works on today's GPUs."""
    message: str
    file: str
    line: int
    ptx_line: int


@dataclasses.dataclass(frozen=True)
class Store:
    """The span of addresses that one instruction wrote in."""

    start: int
    end: int
    file: str
    line: int


@dataclasses.dataclass(frozen=True)
class LineUse:
    """In `masks` and `branches`, 1 says that a guard has been true, and 2 that one has been false."""

    file: str
    line: int
    ran: bool
    masks: int | None
    branches: int | None


@dataclasses.dataclass(frozen=True)
class Result:
    findings: list[Finding]
    finished: bool
    instructions: int
    """Counted once for each warp."""
    effort: int
    """The same, with each weighted by how long it takes to simulate."""
    forms: set[str]
    """The tcgen05 and TMA forms that ran, with the modes of their descriptors."""
    ptx: str = dataclasses.field(repr=False)
    stores: list[Store] = dataclasses.field(default_factory=list, repr=False)
    lines: list[LineUse] = dataclasses.field(default_factory=list, repr=False)
    """These two are filled only where the verifier asks for them."""


class Fault(RuntimeError):
    """A launch did something that can change its result. `finding` is the gravest of `result.findings`."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.finding = result.findings[0]
        super().__init__(f"{self.finding.kind}: {self.finding.message}")
