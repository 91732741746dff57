"""The NASBench example, on a small file in that layout whose metrics protobuf itself has encoded."""

import base64
import json
import runpy
import subprocess
import sys
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from reference import put

EXAMPLE = Path(__file__).parent.parent / "examples/nasbench.py"
DOUBLES = ["current_epoch", "training_time", "train_accuracy", "validation_accuracy", "test_accuracy"]
SCHEMA = """
name: "metrics.proto" syntax: "proto3"
message_type {
  name: "Evaluation" DOUBLES
  field { name: "checkpoint_path" number: 6 type: TYPE_STRING }
}
message_type {
  name: "Metrics"
  field { name: "evaluations" number: 1 type: TYPE_MESSAGE type_name: "Evaluation" label: LABEL_REPEATED }
  field { name: "trainable_parameters" number: 2 type: TYPE_INT32 }
  field { name: "total_time" number: 3 type: TYPE_DOUBLE }
}
""".replace(
    "DOUBLES",
    " ".join(
        f'field {{ name: "{name}" number: {at} type: TYPE_DOUBLE }}' for at, name in enumerate(DOUBLES, 1)
    ),
)


def record(number):
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto()))
    metrics = message_factory.GetMessageClass(pool.FindMessageTypeByName("Metrics"))(
        trainable_parameters=8_555_530, total_time=1769.5
    )
    for epoch in (0, 54, 108):
        metrics.evaluations.add(current_epoch=epoch, test_accuracy=number / 10, checkpoint_path="p" * 200)
    encoded = base64.encodebytes(metrics.SerializeToString()).decode()
    return json.dumps([f"{number:032x}", 108, "011001000", "input,maxpool3x3,output", encoded]).encode()


def test_the_example(tmp_path):
    path = put(tmp_path / "nasbench.tfrecord", [record(number) for number in (3, 9, 0)])
    first, _, last = runpy.run_path(str(EXAMPLE))["read_nasbench"](path)
    assert (first.epochs, first.parameters, first.total_time) == (108, 8_555_530, 1769.5)
    assert (first.adjacency.tolist(), first.operations[1]) == (
        [[0, 1, 1], [0, 0, 1], [0, 0, 0]],
        "maxpool3x3",
    )
    assert [(each["epoch"], each["test_accuracy"]) for each in last.evaluations] == [
        (0, 0),
        (54, 0),
        (108, 0),
    ]
    output = subprocess.check_output([sys.executable, EXAMPLE, path], text=True)
    assert output.splitlines()[0] == f"0.9000 '{9:032x}' 108 epochs, 8,555,530 parameters"
