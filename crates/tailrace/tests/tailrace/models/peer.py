"""Builds small models, and scores rows with onnxruntime itself.

    build PATH TEXT    Saves the graph that TEXT spells in ONNX's own syntax.
    score PATH         Prints a line of outputs for each row of in.jsonl. An input `features` takes `amount` and `age`.
"""

import json
import sys
from importlib import import_module
from pathlib import Path

HEADER = '<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 3]>'


def build(path: str, text: str) -> None:
    Path(path).write_bytes(import_module("onnx.parser").parse_model(HEADER + text).SerializeToString())


def score(path: str) -> None:
    np, ort = import_module("numpy"), import_module("onnxruntime")
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(path, options)
    rows = [json.loads(line) for line in Path("in.jsonl").read_text().splitlines()]
    types = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(string)": object}
    feeds = {}
    for each in session.get_inputs():
        columns = ["amount", "age"] if each.name == "features" else [each.name]
        feeds[each.name] = np.array([[row[column] for column in columns] for row in rows], types[each.type])
    labels, probabilities = session.run(None, feeds)
    for row, label in enumerate(labels.tolist()):
        _, [alone] = session.run(None, {name: values[row:row + 1] for name, values in feeds.items()})
        print(json.dumps({"label": label, "in_batch": probabilities[row], "alone": alone}))


if __name__ == "__main__":
    if sys.argv[1] == "build":
        build(*sys.argv[2:])
    else:
        score(*sys.argv[2:])
