import sys

from tqdm import tqdm

from warpvet.report.escape import escape


def warn(text: str) -> None:
    """On stderr, above any progress bar."""
    tqdm.write(f"warpvet: {escape(text)}", sys.stderr)
