"""An experiment and its input files reach every rank."""

import numpy as np
from support import read_status, run_cli, run_replay_cli

from islands.config.experiment import Experiment
from islands.runtime.experiment_transfer import CHUNK_BYTES, ExperimentAssembler, encode_experiment
from islands.runtime.protocol import decode

MAX_HEADER_BYTES = 200


def transfer_experiment(experiment, assembler):
    for data in encode_experiment(experiment):
        assert len(data) < CHUNK_BYTES + MAX_HEADER_BYTES
        assembler.add_message(decode(data))
    return assembler.take_experiment()


def test_experiment_arrives_intact_in_bounded_chunks():
    large = np.random.default_rng(1).bytes(2 * CHUNK_BYTES + 1)
    assembler = ExperimentAssembler()
    for files in ({"large": large, "empty": b"", "exact": large[:CHUNK_BYTES]}, {"large": b"new"}):
        experiment = Experiment("name", {"stop": {"evaluations": 5}}, "directory", files, False)
        assert transfer_experiment(experiment, assembler) == experiment
        assert assembler.take_experiment() is None


def test_parsed_file_is_sent_instead_of_its_text():
    experiment = Experiment("name", {}, "directory", {"t.csv": b"x,y\n1,2\n", "f.py": b"pass"})
    experiment.parsed_files["t.csv"] = {"options": bytes(CHUNK_BYTES + 1)}
    received = transfer_experiment(experiment, ExperimentAssembler())
    assert received.files == {"f.py": b"pass"}
    assert received.parsed_files == experiment.parsed_files


def test_fit_of_large_table_on_three_ranks_replays():
    np.save("t.npy", np.random.default_rng(2).random((CHUNK_BYTES // 16, 3)))
    arguments = ("--target", "column3", "--evaluations", 300, "--set", "problem.search_rows=500")
    run_cli("fit", "t.npy", *arguments, "--out", "run", ranks=3)
    assert run_replay_cli("run")["digest"] == read_status("run")["digest"]
