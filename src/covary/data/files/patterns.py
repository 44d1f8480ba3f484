"""What a cell of text looks like. Each pattern is for both Python and Polars."""

MISSING = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", r"\n", "none", "missing"}
MISSING |= {"-", "--", "–", "—", ".", "..", "?"}

NUMBER = r"(?:(?:\d{1,3}(?:[.,'’\s]\d\d)*(?:[.,'’\s]\d{3})+|\d+)(?:[.,]\d*)?|[.,]\d+)"
CURRENCY = r"[$€£¥₹]\s?"
UNIT = r"\s?[%‰°$€£¥₹][CF]?|(?:\s[A-Za-zµ]|[a-zµ])[A-Za-zµ/²³]{0,6}[23]?"

# A cell is meant as a number, readable or not, if it is near one and is no ordinal or hour.
NEAR_NUMBER = (
    rf"^[<>≤≥~≈(']?=?\s?[-+−]?(?:{CURRENCY})?[-+−]?{NUMBER}(?:[eE][-+]?\d+|D[-+]\d+)?"
    rf"(?:{UNIT})?[)*-]?$"
    r"|^#[A-Z/0]+[!?]$"  # a spreadsheet's error
)
ORDINAL = r"\d(?:st|nd|rd|th|\s?[ap]m|\s[AP]M)$"


def mostly_numbers(present: int, words: int) -> bool:
    """Whether a column is meant as numbers, if of its ``present`` cells so many are ``words``."""
    return 0 < present >= 2 * words
