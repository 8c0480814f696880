import subprocess
import sys
from pathlib import Path

from around import eventually, kubectl


def test_it_runs_with_one_changed_import(tmp_path):
    original = Path(__file__).with_name("kubeflow_script.py").read_text()
    assert original.count("from kubeflow.trainer import") == 1
    script = tmp_path / "script.py"
    script.write_text(original.replace("from kubeflow.trainer import", "from trainyard import"))

    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    expected = {
        "runtime torch-distributed torch",
        "runtime mpi-distributed mpi",
        "waited for Running",
        "followed rank 0 of 2: the weight is 0.50",
        "waited for Complete",
        "node-0 Succeeded rank 0 of 2: the weight is 0.50",
        "node-1 Succeeded rank 1 of 2: the weight is 0.50",
        "event Pod Started",
        "event TrainJob Running",
    }
    assert expected <= set(done.stdout.splitlines()), done.stdout
    assert all(line.startswith("fit: ") for line in done.stderr.splitlines()), done.stderr
    eventually(lambda: kubectl("get", "trainjobs,pods", "--output=name") == "")
