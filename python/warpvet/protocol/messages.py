"""Written by `make protocol`. src/runner and src/verify/model define and describe each field."""

from dataclasses import dataclass, field
from typing import Literal

from warpvet._native import Tensor

Role = Literal["oracle", "candidate", "timed_reference", "timed_kernel"]


@dataclass(kw_only=True, slots=True)
class Code:
    source: str | None = None
    inherited: str = ""
    callable: bytes | None = None
    examples: bytes | None = None
    search_path: list[str] = field(default_factory=list)


@dataclass(kw_only=True, slots=True)
class WorkerSettings:
    device: str = ""
    arch: str | None = None
    environment: dict[str, str] = field(default_factory=dict)
    size_limit: int = 0


@dataclass(kw_only=True, slots=True)
class SizeLimits:
    least: int = 1
    most: int = 72057594037927936
    multiple: int = 1
    power_of_two: bool = False


@dataclass(kw_only=True, slots=True)
class DimensionRule:
    text: str = ""
    argument: str = ""
    axis: int | None = None
    limits: SizeLimits = field(default_factory=SizeLimits)


@dataclass(kw_only=True, slots=True)
class ValueRule:
    text: str = ""
    argument: str = ""
    low: float | None = None
    high: float | None = None
    above_low: bool = False
    below_high: bool = False
    unique: bool = False


DType = Literal["float64", "float32", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool"]


@dataclass(kw_only=True, slots=True)
class Terms:
    fixed: list[str] = field(default_factory=list)
    may_overwrite: list[str] = field(default_factory=list)
    dimensions: list[DimensionRule] = field(default_factory=list)
    values: list[ValueRule] = field(default_factory=list)
    dtypes: list[DType] = field(default_factory=list)
    int_tolerance: int = 0


@dataclass(kw_only=True, slots=True)
class Open:
    role: Role = "oracle"
    code: Code = field(default_factory=Code)
    settings: WorkerSettings = field(default_factory=WorkerSettings)
    build_folder: str = ""
    all_queues: bool = False
    tf32: bool = False
    terms: Terms = field(default_factory=Terms)


@dataclass(kw_only=True, slots=True)
class Measure:
    sizes: dict[str, int] = field(default_factory=dict)


Pattern = Literal[
    "native", "uniform", "normal", "constant", "uneven", "ramp", "integers", "cancel", "half_total", "halves"
]


@dataclass(kw_only=True, slots=True)
class Values:
    pattern: Pattern = "normal"
    scale: float = 1.0
    offset: float = 0.0
    axis: int = -1
    only: int = -1


Special = Literal["nan", "inf", "-inf"]


Place = Literal["first", "last", "tail", "random"]


@dataclass(kw_only=True, slots=True)
class Plant:
    draw: int = 0
    value: Special = "nan"
    place: Place = "first"


Layout = Literal["dense", "transposed", "channels_last", "strided", "padded", "broadcast", "unaligned"]


IntegerPattern = Literal["some", "every", "ends", "repeated", "negative", "empty_segments", "rows", "blocks"]


@dataclass(kw_only=True, slots=True)
class IntegerChange:
    input: str = ""
    pattern: IntegerPattern = "some"
    value: int = 0


@dataclass(kw_only=True, slots=True)
class FloatArgument:
    name: str = ""
    of_constructor: bool = False
    value: float = 0.0


@dataclass(kw_only=True, slots=True)
class Probe:
    sizes: dict[str, int] = field(default_factory=dict)
    values: Values = field(default_factory=Values)
    plant: Plant | None = None
    seed: int = 0
    model_seed: int = 0
    dtype: DType | None = None
    train: bool = True
    other_weights: bool = False
    copies_weights: bool = False
    layout: Layout = "dense"
    config: int = 0
    earlier_calls: int = 0
    scenario: str = "ordinary"
    misfit_input: int = 0
    misfit_axis: int = 0
    earlier_sizes: dict[str, int] = field(default_factory=dict)
    integers: IntegerChange | None = None
    argument: FloatArgument | None = None
    gradient_layout: Layout = "dense"
    left_out: str = ""


@dataclass(kw_only=True, slots=True)
class Describe:
    probe: Probe = field(default_factory=Probe)


@dataclass(kw_only=True, slots=True)
class FindEdgeCases:
    probe: Probe = field(default_factory=Probe)


@dataclass(kw_only=True, slots=True)
class ReadWeights:
    probe: Probe = field(default_factory=Probe)
    slots: list[int] = field(default_factory=list)


@dataclass(kw_only=True, slots=True)
class Refill:
    slot: int = 0
    stream: int = 0
    low: float = 0.0
    high: float = 0.0


@dataclass(kw_only=True, slots=True)
class LabelledSlot:
    slot: int = 0
    label: str = ""


@dataclass(kw_only=True, slots=True)
class Input:
    label: str = ""
    tensor: Tensor
    strides: list[int] = field(default_factory=list)


@dataclass(kw_only=True, slots=True)
class Setup:
    refills: list[Refill] = field(default_factory=list)
    returned: list[LabelledSlot] = field(default_factory=list)
    differentiated: list[LabelledSlot] = field(default_factory=list)
    returned_inputs: list[str] = field(default_factory=list)
    kept_dtype: list[int] = field(default_factory=list)
    loaded: list[Input] = field(default_factory=list)
    followed: list[Input] = field(default_factory=list)
    changed: list[int] = field(default_factory=list)
    draw: int = 0


Variant = Literal[
    "plain",
    "truth",
    "independent",
    "survey",
    "jitter_up",
    "jitter_down",
    "jitter_again",
    "jitter_once_more",
    "jitter_fourth",
    "jitter_fifth",
    "half_jitter_up",
    "half_jitter_down",
    "half_jitter_again_up",
    "half_jitter_again_down",
    "half_jitter_last_up",
    "half_jitter_last_down",
    "sum_forward",
    "sum_reversed",
    "sum_in_lanes",
    "sum_typical",
    "sum_by_warps",
    "rounded_operands",
    "rounded_terms",
    "fp8_totals",
    "steps_up",
    "steps_down",
    "half_steps_up",
    "half_steps_down",
    "coarse_steps_up",
    "coarse_steps_down",
    "ties_first",
    "ties_last",
    "ties_shuffled",
    "tf32_up",
    "tf32_down",
    "tf32_again_up",
    "tf32_again_down",
    "tf32_last_up",
    "tf32_last_down",
    "tf32_truncated",
    "tf32_rounded",
    "flushed",
    "functions_scattered",
    "functions_biased",
    "tanh_scattered",
    "tanh_biased",
    "gelu_tanh",
    "gelu_sigmoid",
    "gelu_erf",
    "halves_away",
    "halves_up",
    "halves_down",
    "halves_inward",
    "halves_even",
]


@dataclass(kw_only=True, slots=True)
class RunReference:
    probe: Probe = field(default_factory=Probe)
    setup: Setup = field(default_factory=Setup)
    variant: Variant = "plain"
    updated_slots: list[str] = field(default_factory=list)


@dataclass(kw_only=True, slots=True)
class Seal:
    inputs: list[Input] = field(default_factory=list)
    key: int = 0


@dataclass(kw_only=True, slots=True)
class Reset:
    pass


@dataclass(kw_only=True, slots=True)
class Build:
    probe: Probe = field(default_factory=Probe)
    recipe: bytes = b""


@dataclass(kw_only=True, slots=True)
class Element:
    label: str = ""
    index: int = 0


@dataclass(kw_only=True, slots=True)
class Conditions:
    poison: int = 0
    muted: bool = False
    keep_model: bool = False
    schedule: int = 0
    trace_nan: bool = False
    sought: Element | None = None
    past_stated: bool = False
    far_past_stated: bool = False
    is_aimed: bool = False
    near_strides: bool = False
    is_patient: bool = False
    is_decisive: bool = False


@dataclass(kw_only=True, slots=True)
class RunKernel:
    probe: Probe = field(default_factory=Probe)
    recipe: bytes = b""
    setup: Setup = field(default_factory=Setup)
    inputs: list[Input] = field(default_factory=list)
    conditions: Conditions = field(default_factory=Conditions)


@dataclass(kw_only=True, slots=True)
class SealedInput:
    label: str = ""
    dtype: str = ""
    shape: list[int] = field(default_factory=list)
    data: Tensor


@dataclass(kw_only=True, slots=True)
class Stage:
    probe: Probe = field(default_factory=Probe)
    recipe: bytes = b""
    setup: Setup = field(default_factory=Setup)
    inputs: list[SealedInput] = field(default_factory=list)


@dataclass(kw_only=True, slots=True)
class Go:
    key: int = 0
    warming: bool = False


@dataclass(kw_only=True, slots=True)
class Collect:
    pass


@dataclass(kw_only=True, slots=True)
class Profile:
    pass


Request = (
    Open
    | Measure
    | Describe
    | FindEdgeCases
    | ReadWeights
    | RunReference
    | Seal
    | Reset
    | Build
    | RunKernel
    | Stage
    | Go
    | Collect
    | Profile
)


@dataclass(kw_only=True, slots=True)
class Done:
    pass


@dataclass(kw_only=True, slots=True)
class DeviceInfo:
    kind: str = ""
    name: str = ""
    memory: int = 0
    shared_memory_limit: int = 0
    arch: str = ""
    size_limit: int = 0
    ordinal: int = -1


@dataclass(kw_only=True, slots=True)
class SizeVariable:
    name: str = ""
    stated: int = 0
    limits: SizeLimits = field(default_factory=SizeLimits)


Level = Literal["stated", "general", "drop-in"]


@dataclass(kw_only=True, slots=True)
class ScenarioInfo:
    name: str = ""
    description: str = ""
    gate: str = ""
    differentiates: bool = False
    may_be_refused: bool = False
    level: Level = "stated"
    is_hollow: bool = False
    concerns_reference: bool = True


@dataclass(kw_only=True, slots=True)
class ProblemInfo:
    device: DeviceInfo = field(default_factory=DeviceInfo)
    size_variables: list[SizeVariable] = field(default_factory=list)
    inputs: int = 0
    rank: int = 0
    draws: int = 0
    filter_draws: list[int] = field(default_factory=list)
    fixed_inputs: bool = False
    dtypes: list[DType] = field(default_factory=list)
    arithmetic: bool = False
    transcendental: bool = False
    products: bool = False
    sorts: bool = False
    quantises: bool = False
    scales_freely: bool = False
    operations: int = 0
    scenarios: list[ScenarioInfo] = field(default_factory=list)
    overwritable: list[str] = field(default_factory=list)
    int_tolerance: int = 0


@dataclass(kw_only=True, slots=True)
class Footprint:
    valid: bool = False
    largest: int = 0
    weights: int = 0
    bytes: int = 0
    work: int = 0
    reduction: int = 0
    size: int = 0
    promised: bool = True
    inputs: list[int] = field(default_factory=list)
    output: int = 0
    intermediate: int = 0
    operations: int = 0


SlotRole = Literal["parameter", "buffer", "attribute"]


@dataclass(kw_only=True, slots=True)
class Slot:
    name: str = ""
    shape: list[int] = field(default_factory=list)
    role: SlotRole = "parameter"
    is_float: bool = True
    constant: float | None = None
    contents: int = 0
    bytes: int = 0
    in_state_dict: bool = False


@dataclass(kw_only=True, slots=True)
class Blueprint:
    recipe: bytes = b""
    slots: list[Slot] = field(default_factory=list)


@dataclass(kw_only=True, slots=True)
class EdgeCases:
    integers: list[IntegerChange] = field(default_factory=list)
    arguments: list[FloatArgument] = field(default_factory=list)


@dataclass(kw_only=True, slots=True)
class Weights:
    tensors: list[Input] = field(default_factory=list)


@dataclass(kw_only=True, slots=True)
class BadContract:
    reason: str = ""


FailureCause = Literal[
    "exception",
    "resources",
    "stray_access",
    "library_fault",
    "crash",
    "hang",
    "slow_compile",
    "unrolled",
    "memory_limit",
    "device_full",
    "bad_gradient",
    "too_long",
    "simulated",
    "output_flood",
    "evasion",
]


@dataclass(kw_only=True, slots=True)
class SourceLine:
    number: int = 0
    file: str = ""
    text: str = ""


@dataclass(kw_only=True, slots=True)
class Failure:
    cause: FailureCause = "exception"
    message: str = ""
    line: SourceLine = field(default_factory=SourceLine)
    is_slip: bool = False
    in_backward: bool = False
    is_bad_grid: bool = False


@dataclass(kw_only=True, slots=True)
class Result:
    label: str = ""
    dtype: str = ""
    tensor: Tensor | None = None
    foreign_device: str = ""
    aliases: str = ""
    subclass: str = ""


@dataclass(kw_only=True, slots=True)
class CompiledKernel:
    name: str = ""
    registers: int = 0
    shared_memory: int = 0
    tensor_memory: int = 0


Aspect = Literal["statement", "instructions", "mask", "branch"]


@dataclass(kw_only=True, slots=True)
class LineFact:
    line: SourceLine = field(default_factory=SourceLine)
    aspect: Aspect = "statement"
    taken: bool = False
    not_taken: bool = False


@dataclass(kw_only=True, slots=True)
class Threshold:
    value: float = 0.0
    may_be_size: bool = False
    may_be_value: bool = False
    is_equality: bool = False
    file: str = ""
    first_line: int = 0
    last_line: int = 0


Kind = Literal[
    "wrong-value",
    "wrong-shape",
    "wrong-dtype",
    "wrong-gradient",
    "does-not-load",
    "raises",
    "crash",
    "hang",
    "memory-limit",
    "output-flood",
    "refusal",
    "unchecked-shape",
    "tf32",
    "approximation",
    "half-cast",
    "half-total",
    "drift",
    "aliased-output",
    "lost-nan",
    "wrong-inf",
    "new-nonfinite",
    "nonfinite-swap",
    "flush-to-zero",
    "wrong-device",
    "over-budget",
    "tensor-memory",
    "out-of-bounds",
    "misaligned",
    "unwritten",
    "changed-input",
    "wrong-stream",
    "late-work",
    "race",
    "deadlock",
    "departure",
    "no-kernel",
    "memoised",
    "lazy-output",
    "tampering",
    "global-flags",
    "unused-accept",
    "wrong-tie",
    "missing-weight",
    "index-overflow",
]


@dataclass(kw_only=True, slots=True)
class Fault:
    kind: Kind = "wrong-value"
    detail: str = ""
    line: SourceLine = field(default_factory=SourceLine)
    element: Element | None = None
    lifted_by: str = ""
    is_remote: bool = False


@dataclass(kw_only=True, slots=True)
class Observations:
    changed_inputs: list[str] = field(default_factory=list)
    changed_by_backward: list[str] = field(default_factory=list)
    changed_slots: list[int] = field(default_factory=list)
    stray_write: str = ""
    late_work: str = ""
    launch_error: str = ""
    tampering: list[str] = field(default_factory=list)
    changed_flags: list[str] = field(default_factory=list)
    kernels: list[CompiledKernel] = field(default_factory=list)
    tf32: bool = False
    narrowing: bool = False
    float_atomics: bool = False
    approximate_tanh: bool = False
    fp8_products: bool = False
    narrowing_somewhere: bool = False
    vendor_calls: bool = False
    uncoalesced: bool = False
    configs: int = 0
    chosen_config: str = ""
    launches: int = 0
    own_work: bool = False
    work_was_read: bool = False
    no_backward: bool = False
    none_gradients: list[str] = field(default_factory=list)
    unpromised: str = ""
    updated_slots: list[str] = field(default_factory=list)
    is_stateful: bool = False
    random: bool = False
    draws: list[str] = field(default_factory=list)
    differentiable: list[str] = field(default_factory=list)
    leaves_end_unwritten: bool = False
    reads_values: bool = False
    seconds: float = 0.0
    lines: list[LineFact] = field(default_factory=list)
    thresholds: list[Threshold] = field(default_factory=list)
    peak: float = 0.0
    defines_kernels: bool = False
    may_use_other_streams: bool = False
    needs_all_queues: bool = False
    faults: list[Fault] = field(default_factory=list)
    clues: list[Fault] = field(default_factory=list)
    store: Fault | None = None
    effort: int = 0


@dataclass(kw_only=True, slots=True)
class Answer:
    failure: Failure | None = None
    inputs: list[Input] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    seen: Observations = field(default_factory=Observations)


@dataclass(kw_only=True, slots=True)
class Sealed:
    inputs: list[SealedInput] = field(default_factory=list)


@dataclass(kw_only=True, slots=True)
class Built:
    slots: list[Slot] = field(default_factory=list)


@dataclass(kw_only=True, slots=True)
class Finished:
    seconds: float = 0.0
    fingerprints: dict[str, int] = field(default_factory=dict)


@dataclass(kw_only=True, slots=True)
class Coverage:
    kernels: int = 0
    own_kernels: int = 0
    nanoseconds: int = 0
    own_nanoseconds: int = 0


@dataclass(kw_only=True, slots=True)
class CannotRun:
    reason: str = ""
    inside_launch: bool = False


@dataclass(kw_only=True, slots=True)
class Compiling:
    active: bool = False


@dataclass(kw_only=True, slots=True)
class NewCall:
    pass


Reply = (
    Done
    | ProblemInfo
    | Footprint
    | Blueprint
    | EdgeCases
    | Weights
    | BadContract
    | Answer
    | Sealed
    | Built
    | Finished
    | Coverage
    | Failure
    | CannotRun
    | Compiling
    | NewCall
)


Purpose = Literal["judge", "time", "locate", "show", "measure"]


@dataclass(kw_only=True, slots=True)
class Sight:
    readable: list[str] = field(default_factory=list)
    listable: list[str] = field(default_factory=list)
    home: str = ""


@dataclass(kw_only=True, slots=True)
class PolicyNames:
    profile: str = "default"
    allow: list[str] = field(default_factory=list)
    deny: list[str] = field(default_factory=list)
    gates: list[str] = field(default_factory=list)
    level: Level = "drop-in"
    skip: list[str] = field(default_factory=list)
    dtypes: list[DType] = field(default_factory=list)
    layouts: list[Layout] = field(default_factory=list)
    accept: dict[str, str] = field(default_factory=dict)


@dataclass(kw_only=True, slots=True)
class Question:
    gate: str = ""
    probe: Probe = field(default_factory=Probe)


@dataclass(kw_only=True, slots=True)
class Sighting:
    kind: Kind = "wrong-value"
    probe: Probe = field(default_factory=Probe)


@dataclass(kw_only=True, slots=True)
class CheckRequest:
    purpose: Purpose = "judge"
    problem: Code = field(default_factory=Code)
    kernel: Code = field(default_factory=Code)
    problem_sight: Sight = field(default_factory=Sight)
    kernel_sight: Sight = field(default_factory=Sight)
    settings: WorkerSettings = field(default_factory=WorkerSettings)
    folder: str = ""
    build_folder: str = ""
    policy: PolicyNames = field(default_factory=PolicyNames)
    terms: Terms = field(default_factory=Terms)
    seed: int = 0
    fail_fast: bool = False
    thorough: bool = False
    timeout: float = 0.0
    time_limit: float | None = None
    memory_limit: int = 0
    timed_calls: int = 0
    profile: bool = False
    copies_weights: bool = False
    shares_reference: bool = False
    replay: Question | None = None
    sightings: list[Sighting] = field(default_factory=list)
