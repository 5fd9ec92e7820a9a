"""YAML in which every scalar is text, and every fault a YAMLError."""

from __future__ import annotations

import re
from typing import Any

import yaml

MOST_VALUES = 200_000
_SURROGATE_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")


class TooLarge(yaml.MarkedYAMLError):
    pass


class TextLoader(yaml.BaseLoader):
    _count = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._count += index is not None or parent is None  # A key has a parent and no index.
        if self._count > MOST_VALUES:
            raise TooLarge(None, None, f"it holds more than {MOST_VALUES:,} values", self.get_mark())
        return super().compose_node(parent, index)

    def scan_flow_scalar(self, style: str) -> Any:
        try:
            token = super().scan_flow_scalar(style)
            # JSON writes a character beyond U+FFFF as two escapes, which PyYAML leaves apart.
            token.value = _SURROGATE_PAIR.sub(
                lambda pair: pair[0].encode("utf-16", "surrogatepass").decode("utf-16"), token.value
            )
            token.value.encode(errors="surrogateescape")
        except (ValueError, OverflowError):
            raise yaml.MarkedYAMLError(None, None, "an escape stands for no character", self.get_mark()) from None
        return token
