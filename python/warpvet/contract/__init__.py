"""What the owner of a kernel declares that it promises. docs/contracts.md describes each word."""

from warpvet.contract.files import declared_in, project_defaults, with_project
from warpvet.contract.words import LEVELS, WORDS, Contract, read_words, terms_of

__all__ = ["LEVELS", "WORDS", "Contract", "declared_in", "project_defaults", "read_words", "terms_of", "with_project"]
