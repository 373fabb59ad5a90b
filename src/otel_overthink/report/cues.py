"""Counts phrases that hint at why a block is long. They never raise a level."""

import re

# After the Explorer and Late Landing patterns of the TRACE paper, which itself needs a model to label them.
_CUES = {
    "exploring": (
        "alternatively|another (?:way|approach|option|possibility|idea)|what if|on the other hand|or maybe|or perhaps",
        "或者|另一种|另一个(?:方法|思路|方案)|换个|还有一种",
    ),
    "checking": (
        "wait|hold on|let me (?:verify|re-?check|check again|confirm|reconsider)|double[- ]check|looking again",
        "再确认|再检查|再看看|重新检查|验证一下|等等",
    ),
}
_PATTERNS = {
    name: re.compile(rf"\b(?:{spaced})\b|{unspaced}", re.IGNORECASE | re.ASCII)
    for name, (spaced, unspaced) in _CUES.items()
}


def cue_density(text: str) -> dict[str, float]:
    """For each 1,000 characters."""
    return {name: round(len(pattern.findall(text)) * 1000 / len(text), 2) for name, pattern in _PATTERNS.items()}
