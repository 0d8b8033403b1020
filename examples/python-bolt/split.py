"""An ordinary Storm bolt. pystorm anchors what it emits, acks each tuple, and fails one that raises."""

import re
from typing import Any

from pystorm import Bolt, Tuple


class Split(Bolt):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.shortest = int(conf["shortest.word"])

    def process(self, tup: Tuple) -> None:
        for word in re.findall(r"#?\w+", tup.values.line.lower()):
            if word.startswith("#"):
                self.emit([word[1:]], stream="tags")
            elif len(word) >= self.shortest:
                self.emit([word, len(word)])


if __name__ == "__main__":
    Split().run()
